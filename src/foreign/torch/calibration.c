/* The probe script builds small objects and passes them to the functions here, which find how they point to one
 * another. Each raises RuntimeError when it does not find what must be there, so a wrong layout is never used. */
#include "foreign/cpython/cpython.h"

#include "foreign/torch/torch.h"

#include "base/text.h"
#include "foreign/cxx/cxx.h"

enum { HEADER_BYTES = 32 };

static struct {
    struct torch_layout *layout;
    block_size_function *block_size;
    mappings memory;
    uint8_t remembered[HEADER_BYTES];
    Py_ssize_t wrapper_count;
    uint32_t native_count;
    uintptr_t control;
} state;

static PyObject *expect(bool found, const char *what) {
    if (found) Py_RETURN_NONE;
    return PyErr_Format(PyExc_RuntimeError, "could not find %s", what);
}

/* The object may have a block of its own, or lie inside a shared_ptr's. */
static size_t object_size(uintptr_t object) {
    size_t size = state.block_size(object);
    size_t with_control = size ? 0 : state.block_size(object - CONTROL_PAYLOAD);
    return with_control > CONTROL_PAYLOAD ? with_control - CONTROL_PAYLOAD : size;
}

/* These return an offset, or 0 for none: word 0 is a vtable or a count. */
static size_t find_word(uintptr_t start, size_t size, size_t after, uintptr_t value) {
    for (size_t offset = after + WORD; offset + WORD <= size; offset += WORD) {
        if (word_at(start + offset) == value) return offset;
    }
    return 0;
}

static size_t find_field(uintptr_t object, uintptr_t value) { return find_word(object, object_size(object), 0, value); }

static size_t find_family(uintptr_t start, size_t size, enum torch_family family) {
    for (size_t offset = WORD; offset + WORD <= size; offset += WORD) {
        uintptr_t target = word_at(start + offset);
        if (object_size(target) < WORD || !rtti_name(&state.memory, target)) continue;
        if (torch_family_of(&state.memory, target) == family) return offset;
    }
    return 0;
}

static uintptr_t follow(uintptr_t object, size_t offset) { return offset ? word_at(object + offset) : 0; }

static size_t find_native(PyObject *wrapper, enum torch_family family) {
    return find_family((uintptr_t)wrapper, (size_t)torch_wrapper_base(Py_TYPE(wrapper))->tp_basicsize, family);
}

static uintptr_t native_of(PyObject *wrapper, enum torch_family family) {
    return follow((uintptr_t)wrapper, find_native(wrapper, family));
}

static uintptr_t meta_of(PyObject *tensor) {
    return follow(native_of(tensor, FAMILY_TENSOR), state.layout->tensor.autograd_meta);
}

static PyObject *observe_storage(PyObject *self, PyObject *arguments) {
    PyObject *wrapper = self;
    unsigned long data = 0;
    if (!PyArg_ParseTuple(arguments, "Ok", &wrapper, &data)) return NULL;
    if (!state.block_size(data))
        return expect(false, "tensor data among the blocks of the allocator that Stanch watches");
    struct torch_layout *layout = state.layout;
    uintptr_t tensor = native_of(wrapper, FAMILY_TENSOR);
    layout->tensor.storage = find_family(tensor, object_size(tensor), FAMILY_STORAGE);
    uintptr_t storage = follow(tensor, layout->tensor.storage);
    layout->storage.data = find_field(storage, data);
    layout->storage.owned_data = find_word(storage, object_size(storage), layout->storage.data, data);
    return expect(layout->storage.owned_data, "a tensor's storage");
}

static uintptr_t storage_of(PyObject *tensor) {
    return follow(native_of(tensor, FAMILY_TENSOR), state.layout->tensor.storage);
}

static PyObject *remember_counts(PyObject *self, PyObject *tensor) {
    (void)self;
    uintptr_t storage = storage_of(tensor);
    if (storage) memcpy(state.remembered, (const void *)storage, HEADER_BYTES);
    return expect(storage, "a tensor's storage");
}

/* The one number in the storage's header that has risen by one since remember_counts. */
static size_t find_risen_count(PyObject *tensor) {
    uintptr_t storage = storage_of(tensor);
    size_t found = 0;
    for (size_t offset = WORD; storage && offset < HEADER_BYTES; offset += sizeof(uint32_t)) {
        uint32_t gain = half_word_at(storage + offset) - half_word_at((uintptr_t)state.remembered + offset);
        if (gain > 1 || (gain && found)) return 0;
        if (gain) found = offset;
    }
    return found;
}

static PyObject *observe_strong_count(PyObject *self, PyObject *tensor) {
    (void)self;
    state.layout->strong_count = find_risen_count(tensor);
    return expect(state.layout->strong_count, "the strong count");
}

static PyObject *observe_weak_count(PyObject *self, PyObject *tensor) {
    (void)self;
    state.layout->weak_count = find_risen_count(tensor);
    return expect(state.layout->weak_count && state.layout->weak_count != state.layout->strong_count, "the weak count");
}

/* Takes tensors of shape (3, 5, 7) and (9, 11). Shapes only make a report nicer, so their absence is no failure. */
static PyObject *observe_shapes(PyObject *self, PyObject *arguments) {
    PyObject *first = self;
    PyObject *second = self;
    if (!PyArg_ParseTuple(arguments, "OO", &first, &second)) return NULL;
    uintptr_t cube = native_of(first, FAMILY_TENSOR);
    uintptr_t sheet = native_of(second, FAMILY_TENSOR);
    struct torch_layout *layout = state.layout;
    for (size_t offset = WORD; offset + 3 * WORD <= object_size(cube) && !layout->tensor.sizes; offset += WORD) {
        if (word_at(cube + offset) == 3 && word_at(cube + offset + WORD) == 5 && word_at(sheet + offset) == 9)
            layout->tensor.sizes = offset;
    }
    for (size_t offset = WORD; offset < layout->tensor.sizes; offset += sizeof(uint32_t)) {
        if (offset != layout->strong_count && half_word_at(cube + offset) == 3 && half_word_at(sheet + offset) == 2)
            layout->tensor.rank = offset;
    }
    if (layout->tensor.sizes)
        layout->tensor.sizes_end = find_word(cube, layout->tensor.sizes, 0, cube + layout->tensor.sizes + 3 * WORD);
    Py_RETURN_NONE;
}

static uint16_t code_at(PyObject *tensor, size_t offset) {
    return (uint16_t)half_word_at(native_of(tensor, FAMILY_TENSOR) + offset);
}

static bool tells_dtypes_apart(PyObject *pairs, size_t offset) {
    PyObject *name = NULL;
    PyObject *pair = NULL;
    size_t count = 0;
    for (Py_ssize_t position = 0; count < MOST_DTYPES && PyDict_Next(pairs, &position, &name, &pair); count++) {
        uint16_t code = code_at(PyTuple_GET_ITEM(pair, 0), offset);
        if (code != code_at(PyTuple_GET_ITEM(pair, 1), offset)) return false;
        for (size_t i = 0; i < count; i++) {
            if (state.layout->dtypes[i].code == code) return false;
        }
        state.layout->dtypes[count].code = code;
        cpython_text(name, state.layout->dtypes[count].name, sizeof(state.layout->dtypes[count].name));
    }
    return true;
}

/* Takes a dict from each dtype's name to two tensors of it. The dtype is where twins agree and all others differ. */
static PyObject *observe_dtypes(PyObject *self, PyObject *pairs) {
    PyObject *pair = self;
    Py_ssize_t position = 0;
    if (!PyDict_Next(pairs, &position, NULL, &pair)) Py_RETURN_NONE;
    size_t size = object_size(native_of(PyTuple_GET_ITEM(pair, 0), FAMILY_TENSOR));
    for (size_t offset = WORD; offset + sizeof(uint32_t) <= size && !state.layout->tensor.dtype;
         offset += sizeof(uint16_t)) {
        if (tells_dtypes_apart(pairs, offset)) state.layout->tensor.dtype = offset;
    }
    Py_RETURN_NONE;
}

static size_t find_edge_list(uintptr_t node, uintptr_t first_target) {
    for (size_t offset = WORD; offset + WORD <= object_size(node); offset += WORD) {
        uintptr_t list = word_at(node + offset);
        if (state.block_size(list) >= WORD && word_at(list) == first_target) return offset;
    }
    return 0;
}

static PyObject *observe_autograd(PyObject *self, PyObject *arguments) {
    struct {
        PyObject *leaf, *grad, *accumulator, *result, *grad_fn, *view;
    } probe = {self, self, self, self, self, self};
    if (!PyArg_ParseTuple(arguments, "OOOOOO", &probe.leaf, &probe.grad, &probe.accumulator, &probe.result,
                          &probe.grad_fn, &probe.view))
        return NULL;
    struct torch_layout *layout = state.layout;
    uintptr_t leaf = native_of(probe.leaf, FAMILY_TENSOR);
    uintptr_t node = native_of(probe.grad_fn, FAMILY_NODE);
    uintptr_t accumulator = native_of(probe.accumulator, FAMILY_NODE);
    if (!node || !accumulator) return expect(false, "an autograd node behind its Python object");

    layout->nodes_are_shared = !torch_is_intrusive(&state.memory, node);
    layout->tensor.autograd_meta = find_family(leaf, object_size(leaf), FAMILY_AUTOGRAD_META);
    layout->meta.grad = find_field(meta_of(probe.leaf), native_of(probe.grad, FAMILY_TENSOR));
    layout->meta.accumulator = find_field(meta_of(probe.leaf), accumulator);
    layout->meta.grad_fn = find_field(meta_of(probe.result), node);
    layout->meta.base = find_field(meta_of(probe.view), native_of(probe.result, FAMILY_TENSOR));
    layout->node.next_edges = find_edge_list(node, accumulator);
    bool found = layout->meta.grad && layout->meta.accumulator && layout->meta.grad_fn && layout->meta.base;
    return expect(found && layout->node.next_edges, "the fields that autograd adds to a tensor");
}

static uint32_t native_count(uintptr_t native) {
    return state.control ? half_word_at(state.control + CONTROL_STRONG) : torch_strong_count(state.layout, native);
}

static struct wrapper_layout *parse_wrapper(PyObject *arguments, PyObject **object, enum torch_family *family) {
    static const char *const kinds[WRAPPER_KINDS] = {"tensor", "storage", "native node", "Python node"};
    static const enum torch_family families[WRAPPER_KINDS] = {FAMILY_TENSOR, FAMILY_STORAGE, FAMILY_NODE, FAMILY_NODE};
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "sO", &name, object)) return NULL;
    for (int kind = 0; kind < WRAPPER_KINDS; kind++) {
        *family = families[kind];
        if (text_equal(name, kinds[kind])) return &state.layout->wrappers[kind];
    }
    PyErr_SetString(PyExc_ValueError, name);
    return NULL;
}

/* Takes a wrapper whose C++ object has one owner besides. */
static PyObject *observe_shared(PyObject *self, PyObject *arguments) {
    PyObject *object = self;
    enum torch_family family = FAMILY_NONE;
    struct wrapper_layout *wrapper = parse_wrapper(arguments, &object, &family);
    if (!wrapper) return NULL;
    wrapper->base = torch_wrapper_base(Py_TYPE(object));
    wrapper->to_native = find_native(object, family);
    if (!wrapper->to_native) return expect(false, "the C++ object behind a Python one");
    uintptr_t native = follow((uintptr_t)object, wrapper->to_native);
    wrapper->to_wrapper = find_field(native, (uintptr_t)object);
    bool shared = family == FAMILY_NODE && state.layout->nodes_are_shared;
    state.control = shared ? follow((uintptr_t)object, wrapper->to_native + WORD) : 0;
    if (shared && !state.block_size(state.control)) return expect(false, "a node's control block");
    state.wrapper_count = Py_REFCNT(object);
    state.native_count = native_count(native);
    Py_RETURN_NONE;
}

/* Takes the same wrapper once that owner has gone. The two counts show who owns whom, and check their own offsets. */
static PyObject *observe_released(PyObject *self, PyObject *arguments) {
    PyObject *object = self;
    enum torch_family family = FAMILY_NONE;
    struct wrapper_layout *wrapper = parse_wrapper(arguments, &object, &family);
    if (!wrapper) return NULL;
    uint32_t owners = native_count(follow((uintptr_t)object, wrapper->to_native));
    Py_ssize_t dropped = state.wrapper_count - Py_REFCNT(object);
    if (owners == 0) {
        wrapper->ownership = OWNED_BY_NATIVE;
    } else {
        wrapper->ownership = dropped ? OWNS_BOTH_WAYS : OWNS_ONE_WAY;
    }
    bool adds_up =
        owners <= 1 && state.native_count == owners + 1 && (dropped == 0 || (dropped == 1 && wrapper->to_wrapper));
    return expect(adds_up, "counts that add up for a C++ object and its Python one");
}

static PyMethodDef observers[] = {
    {"observe_storage", observe_storage, METH_VARARGS, NULL},
    {"remember_counts", remember_counts, METH_O, NULL},
    {"observe_strong_count", observe_strong_count, METH_O, NULL},
    {"observe_weak_count", observe_weak_count, METH_O, NULL},
    {"observe_shapes", observe_shapes, METH_VARARGS, NULL},
    {"observe_dtypes", observe_dtypes, METH_O, NULL},
    {"observe_autograd", observe_autograd, METH_VARARGS, NULL},
    {"observe_shared", observe_shared, METH_VARARGS, NULL},
    {"observe_released", observe_released, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

bool torch_calibrate(const struct probe *probe, struct torch_layout *out, char *problem, size_t problem_size) {
    *out = (struct torch_layout){0};
    state.layout = out;
    state.block_size = probe->block_size;
    state.memory = *probe->memory;
    out->complete = cpython_run_probe(probe->source, observers) == SCRIPT_FINISHED;
    return out->complete || cpython_take_probe_failure(problem, problem_size);
}
