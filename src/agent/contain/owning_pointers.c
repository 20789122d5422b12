#include "foreign/cpython/cpython.h"

#include "agent/contain/owning_pointers.h"

#include "agent/ledger/ledger.h"
#include "foreign/cxx/cxx.h"

enum { LONGEST_SAVED_VARIABLE = 96 };

struct owning_pointers owning_pointers;

uintptr_t owning_pointers_bound_object(PyObject *instance) { return word_at((uintptr_t)instance + sizeof(PyObject)); }

static size_t size_of(uintptr_t object) {
    if (object % WORD) return 0;
    size_t size = shadow_get(object).size;
    size_t with_control = size || !agent.torch.nodes_are_shared ? 0 : shadow_get(object - CONTROL_PAYLOAD).size;
    return with_control > CONTROL_PAYLOAD ? with_control - CONTROL_PAYLOAD : size;
}

/* The offset of the only word after the first that has this value, or 0. */
static size_t find_only(uintptr_t object, size_t size, const void *value) {
    size_t found = 0;
    for (size_t offset = WORD; offset + WORD <= size; offset += WORD) {
        if (word_at(object + offset) != (uintptr_t)value) continue;
        if (found) return 0;
        found = offset;
    }
    return found;
}

static uintptr_t native_of(PyObject *wrapper) {
    const struct wrapper_layout *layout = torch_wrapper_of(&agent.torch, Py_TYPE(wrapper));
    return layout ? word_at((uintptr_t)wrapper + layout->to_native) : 0;
}

/* Takes a node with two edges to the accumulator of a leaf. */
static PyObject *observe_edges(PyObject *self, PyObject *arguments) {
    PyObject *node = self;
    PyObject *accumulator = self;
    PyObject *leaf = self;
    if (!PyArg_ParseTuple(arguments, "OOO", &node, &accumulator, &leaf)) return NULL;
    uintptr_t list = native_of(node) + agent.torch.node.next_edges;
    size_t size = (word_at(list + WORD) - word_at(list)) / 2;
    if (2 * size <= size_of(word_at(list)) && word_at(word_at(list) + size) == native_of(accumulator))
        owning_pointers.edge_size = size;
    owning_pointers.variable =
        find_only(native_of(accumulator), size_of(native_of(accumulator)), (void *)native_of(leaf));
    Py_RETURN_NONE;
}

static void find_hook_list(uintptr_t owner, bool in_node, PyObject *dictionary) {
    for (size_t offset = WORD; offset + 2 * WORD <= size_of(owner) && owning_pointers.hook_list_count < MOST_HOOK_LISTS;
         offset += WORD) {
        uintptr_t items = word_at(owner + offset);
        uintptr_t hook = size_of(items) >= WORD && word_at(owner + offset + WORD) == items + WORD ? word_at(items) : 0;
        size_t place = find_only(hook, size_of(hook), dictionary);
        if (place)
            owning_pointers.hook_lists[owning_pointers.hook_list_count++] =
                (struct hook_list){in_node, offset, word_at(hook), place};
    }
}

/* Takes a tensor or a node that has one hook, and the dictionary that the hook is in. */
static PyObject *observe_hook(PyObject *self, PyObject *arguments) {
    PyObject *owner = self;
    PyObject *dictionary = self;
    if (!PyArg_ParseTuple(arguments, "OO", &owner, &dictionary)) return NULL;
    const struct torch_layout *torch = &agent.torch;
    bool is_tensor = torch_wrapper_of(torch, Py_TYPE(owner)) == &torch->wrappers[WRAPPER_TENSOR];
    find_hook_list(is_tensor ? word_at(native_of(owner) + torch->tensor.autograd_meta) : native_of(owner), !is_tensor,
                   dictionary);
    if (is_tensor)
        owning_pointers.backward_hooks =
            find_only((uintptr_t)owner, (size_t)torch_wrapper_base(Py_TYPE(owner))->tp_basicsize, dictionary);
    Py_RETURN_NONE;
}

static PyObject *observe_saved(PyObject *self, PyObject *arguments) {
    PyObject *saved = self;
    PyObject *tensor = self;
    if (!PyArg_ParseTuple(arguments, "OO", &saved, &tensor)) return NULL;
    owning_pointers.saved.starts_with_tensor = word_at(owning_pointers_bound_object(saved)) == native_of(tensor);
    Py_RETURN_NONE;
}

static PyObject *observe_packed(PyObject *self, PyObject *arguments) {
    PyObject *saved = self;
    PyObject *parts[PACKED_PARTS] = {self, self, self};
    if (!PyArg_ParseTuple(arguments, "OOOO", &saved, &parts[0], &parts[1], &parts[2])) return NULL;
    for (size_t offset = WORD; offset < LONGEST_SAVED_VARIABLE && !owning_pointers.saved.hooks; offset += WORD) {
        uintptr_t hooks = word_at(owning_pointers_bound_object(saved) + offset);
        if (!find_only(hooks, size_of(hooks), parts[2])) continue;
        owning_pointers.saved.hooks = offset;
        owning_pointers.saved.hooks_vtable = word_at(hooks);
        for (size_t i = 0; i < PACKED_PARTS; i++)
            owning_pointers.saved.packed[i] = find_only(hooks, size_of(hooks), parts[i]);
    }
    Py_RETURN_NONE;
}

void owning_pointers_measure(void) {
    static PyMethodDef observers[] = {
        {"observe_edges", observe_edges, METH_VARARGS, NULL},
        {"observe_hook", observe_hook, METH_VARARGS, NULL},
        {"observe_saved", observe_saved, METH_VARARGS, NULL},
        {"observe_packed", observe_packed, METH_VARARGS, NULL},
        {NULL, NULL, 0, NULL},
    };
    static bool tried;
    if (tried) return;
    tried = true;
    byte_vec source = {0};
    if (agent_read_probe("_contain.py", &source, NULL))
        owning_pointers.is_measured = cpython_run_probe((const char *)source.items, observers) != SCRIPT_NOT_LOADED;
    vec_free(&source);
}
