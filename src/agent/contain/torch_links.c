/* The sure links of PyTorch's objects. Each is at an offset that a probe has measured, or that PyTorch itself gives. */
#include "foreign/cpython/cpython.h"

#include "agent/contain/census.h"

#include "agent/contain/owning_pointers.h"
#include "agent/ledger/ledger.h"
#include "base/text.h"
#include "foreign/cxx/cxx.h"

static void own_python(struct census *census, thing_id from, uintptr_t object, size_t offset) {
    if (offset)
        census_link_to(census, from, census_python(census, (PyObject *)word_at(object + offset)), LINK_SURE,
                       object + offset);
}

static thing_id native_at(struct census *census, uintptr_t field, enum thing_kind kind, uintptr_t *counted_word) {
    bool shared = kind == THING_NODE && census->torch->nodes_are_shared;
    *counted_word = shared ? field + WORD : field;
    /* Another thread may be half-way through storing the two words. */
    uintptr_t control = shared ? word_at(field + WORD) : 0;
    return shared && !control ? 0 : census_native(census, word_at(field), control, kind);
}

static void own_native(struct census *census, thing_id from, uintptr_t field, enum thing_kind kind) {
    uintptr_t word = 0;
    thing_id to = native_at(census, field, kind, &word);
    census_link_to(census, from, to, LINK_SURE, word);
}

static const char *class_of(const struct census *census, uintptr_t object) {
    const char *name = rtti_name(&census->memory, object);
    return name ? name : "";
}

/* Another thread may be half-way through changing it, so its end may not be of the same block as its start. */
static bool is_vector(uintptr_t field) {
    size_t size = word_at(field + WORD) - word_at(field);
    struct live_block block = shadow_get(word_at(field));
    return size <= (block.site ? block.size : 0);
}

static void own_hooks(struct census *census, thing_id from, uintptr_t owner, bool in_node) {
    for (const struct hook_list *list = owning_pointers.hook_lists;
         list < owning_pointers.hook_lists + owning_pointers.hook_list_count; list++) {
        uintptr_t field = owner + list->offset;
        if (list->in_node != in_node || !is_vector(field)) continue;
        for (uintptr_t item = word_at(field), end = word_at(field + WORD); item < end; item += WORD) {
            if (word_at(item) && word_at(word_at(item)) == list->vtable)
                own_python(census, from, word_at(item), list->dictionary);
        }
    }
}

static void own_saved(struct census *census, thing_id from, PyObject *saved) {
    if (!text_ends_with(Py_TYPE(saved)->tp_name, "SavedTensor")) return;
    uintptr_t variable = owning_pointers_bound_object(saved);
    own_native(census, from, variable, THING_TENSOR);
    uintptr_t hooks = owning_pointers.saved.hooks ? word_at(variable + owning_pointers.saved.hooks) : 0;
    for (size_t i = 0; hooks && word_at(hooks) == owning_pointers.saved.hooks_vtable && i < PACKED_PARTS; i++)
        own_python(census, from, hooks, owning_pointers.saved.packed[i]);
}

/* The attributes _raw_saved_* give the address of each SavedVariable, and run no Python code. */
static void own_all_saved(struct census *census, thing_id from, PyTypeObject *type, PyObject *wrapper) {
    for (const PyGetSetDef *attribute = type->tp_getset;
         owning_pointers.saved.starts_with_tensor && attribute && attribute->name; attribute++) {
        PyObject *saved =
            text_starts_with(attribute->name, "_raw_saved_") ? attribute->get(wrapper, attribute->closure) : NULL;
        if (!saved) {
            PyErr_Clear();
            continue;
        }
        own_saved(census, from, saved);
        for (Py_ssize_t i = 0; PyTuple_CheckExact(saved) && i < Py_SIZE(saved); i++)
            own_saved(census, from, PyTuple_GET_ITEM(saved, i));
        Py_DECREF(saved);
    }
}

/* A node need not have a Python object, and to make one would change its counts. Its attributes read only its address.
 */
static void own_saved_of_generated(struct census *census, thing_id from, const char *mangled) {
    static const char prefix[] = "N5torch8autograd9generated";
    if (!text_starts_with(mangled, prefix)) return;
    char *name = NULL;
    int length = (int)strtol(mangled + strlen(prefix), &name, 10);
    char plain[128];
    TEXT_SET(plain, "%.*s", length, name);
    PyObject *classes = cpython_global("torch._C", "_functions");
    PyObject *type = classes && PyModule_Check(classes) ? PyDict_GetItemString(PyModule_GetDict(classes), plain) : NULL;
    const struct wrapper_layout *layout = &census->torch->wrappers[WRAPPER_NATIVE_NODE];
    if (!type || !PyType_Check(type) || torch_wrapper_of(census->torch, (PyTypeObject *)type) != layout) return;
    struct {
        PyObject head;
        uintptr_t fields[8];
    } stand_in = {0};
    if (layout->to_native + WORD > sizeof(stand_in)) return;
    Py_SET_TYPE(&stand_in.head, (PyTypeObject *)type);
    Py_SET_REFCNT(&stand_in.head, 2);
    memcpy((char *)&stand_in + layout->to_native, &census_thing(census, from)->address, WORD);
    own_all_saved(census, from, (PyTypeObject *)type, &stand_in.head);
}

static void link_to_wrapper(struct census *census, thing_id id, enum wrapper_kind kind) {
    const struct wrapper_layout *layout = &census->torch->wrappers[kind];
    struct thing native = *census_thing(census, id);
    uintptr_t field = native.address + layout->to_wrapper;
    PyObject *wrapper = layout->to_wrapper ? (PyObject *)(word_at(field) & ~(uintptr_t)1) : NULL;
    if (!wrapper || !Py_REFCNT(wrapper) || torch_wrapper_of(census->torch, Py_TYPE(wrapper)) != layout) return;
    bool owns = torch_native_owns_wrapper(layout, native.address, native.count);
    census_link_to(census, id, census_python(census, wrapper), owns ? LINK_SURE : LINK_HALF, field);
}

static void follow_tensor(struct census *census, thing_id id, uintptr_t tensor) {
    const struct torch_layout *torch = census->torch;
    link_to_wrapper(census, id, WRAPPER_TENSOR);
    own_native(census, id, tensor + torch->tensor.storage, THING_STORAGE);
    uintptr_t meta = word_at(tensor + torch->tensor.autograd_meta);
    if (!meta || !rtti_name(&census->memory, meta) || torch_family_of(&census->memory, meta) != FAMILY_AUTOGRAD_META)
        return;
    own_native(census, id, meta + torch->meta.grad, THING_TENSOR);
    own_native(census, id, meta + torch->meta.grad_fn, THING_NODE);
    own_hooks(census, id, meta, false);
    /* A view for forward mode alone never writes this field, which is zero only in a block that a hook has cleared. */
    if (text_ends_with(class_of(census, meta), "DifferentiableViewMetaE") && shadow_get(meta).site)
        own_native(census, id, meta + torch->meta.base, THING_TENSOR);
}

static void follow_node(struct census *census, thing_id id, uintptr_t node) {
    const char *name = class_of(census, node);
    link_to_wrapper(census, id, text_ends_with(name, "PyNodeE") ? WRAPPER_PYTHON_NODE : WRAPPER_NATIVE_NODE);
    uintptr_t list = node + census->torch->node.next_edges;
    if (owning_pointers.edge_size && is_vector(list)) {
        for (uintptr_t edge = word_at(list), end = word_at(list + WORD); edge < end; edge += owning_pointers.edge_size)
            own_native(census, id, edge, THING_NODE);
    }
    own_hooks(census, id, node, true);
    if (owning_pointers.variable && text_ends_with(name, "14AccumulateGradE"))
        own_native(census, id, node + owning_pointers.variable, THING_TENSOR);
    own_saved_of_generated(census, id, name);
}

void torch_links_of_native(struct census *census, thing_id id) {
    struct thing thing = *census_thing(census, id);
    if (thing.kind == THING_TENSOR) follow_tensor(census, id, thing.address);
    if (thing.kind == THING_NODE) follow_node(census, id, thing.address);
    if (thing.kind == THING_STORAGE) link_to_wrapper(census, id, WRAPPER_STORAGE);
}

struct visit {
    struct census *census;
    thing_id from;
    PyObject *wrapper;
};

/* A wrapper's tp_traverse also reports what its C++ half owns, so only what is in its own fields counts. */
static int own_if_field(PyObject *target, void *argument) {
    const struct visit *visit = argument;
    for (size_t offset = sizeof(PyObject); offset < (size_t)Py_TYPE(visit->wrapper)->tp_basicsize; offset += WORD) {
        if (word_at((uintptr_t)visit->wrapper + offset) == (uintptr_t)target)
            own_python(visit->census, visit->from, (uintptr_t)visit->wrapper, offset);
    }
    return 0;
}

static void own_attribute(void *argument, PyObject *name, PyObject *value, bool owned) {
    (void)name;
    const struct visit *visit = argument;
    if (owned) census_link_to(visit->census, visit->from, census_python(visit->census, value), LINK_SURE, 0);
}

static void link_to_native(struct census *census, thing_id id, PyObject *wrapper, const struct wrapper_layout *layout) {
    static const enum thing_kind kinds[WRAPPER_KINDS] = {THING_TENSOR, THING_STORAGE, THING_NODE, THING_NODE};
    uintptr_t field = (uintptr_t)wrapper + layout->to_native;
    uintptr_t word = 0;
    thing_id native = native_at(census, field, kinds[layout - census->torch->wrappers], &word);
    bool owns = native && torch_wrapper_owns_native(layout, word_at(field));
    census_link_to(census, id, native, owns ? LINK_SURE : LINK_HALF, word);
    if (native && layout->ownership == OWNED_BY_NATIVE)
        census_thing(census, native)->weak -= census_thing(census, native)->weak > 0;
}

void torch_links_of_wrapper(struct census *census, thing_id id, const struct wrapper_layout *layout) {
    PyObject *wrapper = (PyObject *)census_thing(census, id)->address;
    PyTypeObject *type = Py_TYPE(wrapper);
    struct visit visit = {census, id, wrapper};
    link_to_native(census, id, wrapper, layout);
    if (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE)) own_attribute(&visit, NULL, (PyObject *)type, true);
    PyObject *dictionary = cpython_instance_dict(wrapper);
    if (type->tp_dictoffset > 0) {
        own_python(census, id, (uintptr_t)wrapper, (size_t)type->tp_dictoffset);
    } else if (dictionary) {
        own_attribute(&visit, NULL, dictionary, true);
    } else {
        cpython_each_inline_attribute(wrapper, (struct reference_visitor){own_attribute, &visit});
    }
    if (layout == &census->torch->wrappers[WRAPPER_TENSOR])
        own_python(census, id, (uintptr_t)wrapper, owning_pointers.backward_hooks);
    if (layout == &census->torch->wrappers[WRAPPER_PYTHON_NODE]) own_all_saved(census, id, layout->base, wrapper);
    if (PyObject_IS_GC(wrapper) && type->tp_traverse) type->tp_traverse(wrapper, own_if_field, &visit);
}
