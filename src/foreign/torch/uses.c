/* Hears of every use of a tensor's data. Operators are reported by a RecordFunction callback, which unlike a dispatch
 * mode changes no peak and lets torch.compile work. The few functions that reach the data by themselves are wrapped. */
#include "foreign/cpython/cpython.h"

#include "foreign/torch/torch.h"

#include <dlfcn.h>

#include "base/text.h"

enum { RECORD_SCOPES = 10, RECORD_BYTES_SEARCHED = 320, LIST_BYTES_SEARCHED = 48 };

/* at::RecordFunctionCallback. */
struct record_callback {
    void (*start)(void);
    void (*end)(const void *record, void *context);
    double probability;
    bool scopes[RECORD_SCOPES];
    bool needs_inputs, needs_outputs, needs_ids;
};

/* c10::IValue. */
struct value {
    uintptr_t payload;
    uint32_t tag;
};

static struct {
    uint64_t (*add_callback)(struct record_callback callback);
    void (*remove_callback)(uint64_t handle);
    uint64_t handle;
    const struct torch_layout *layout;
    torch_use_listener *listener;
    size_t inputs; /* in a RecordFunction: a pointer and a count */
    size_t items;  /* in a list: the two ends of its vector */
    uint32_t tensor_tag;
    uint32_t list_tag;
    bool is_listening;
} known;

/* While the probe runs. */
static _Thread_local struct probe_state {
    const mappings *memory;
    uintptr_t tensors[2];
} *probing __attribute__((tls_model("initial-exec")));

static void see_tensor(uintptr_t tensor, enum torch_use use) {
    uintptr_t storage = tensor ? word_at(tensor + known.layout->tensor.storage) : 0;
    uintptr_t data = storage ? word_at(storage + known.layout->storage.data) : 0;
    if (data) known.listener(data, use);
}

static void see_values(const struct value *value, const struct value *end, bool may_nest) {
    for (; value < end; value++) {
        if (value->tag == known.tensor_tag) see_tensor(value->payload, USE_PLAIN);
        if (value->tag == known.list_tag && may_nest)
            see_values((const struct value *)word_at(value->payload + known.items),
                       (const struct value *)word_at(value->payload + known.items + WORD), false);
    }
}

static void see_inputs(uintptr_t record) {
    const struct value *inputs = (const struct value *)word_at(record + known.inputs);
    if (inputs) see_values(inputs, inputs + word_at(record + known.inputs + WORD), true);
}

static bool are_the_probes(uintptr_t address) {
    const struct value *values = (const struct value *)address;
    return mappings_cover(probing->memory, address, 2 * sizeof(*values)) && values[0].payload == probing->tensors[0] &&
           values[1].payload == probing->tensors[1] && values[0].tag == values[1].tag;
}

static void find_inputs(uintptr_t record) {
    for (size_t offset = WORD; offset < RECORD_BYTES_SEARCHED && !known.inputs; offset += WORD) {
        if (word_at(record + offset + WORD) != 2 || !are_the_probes(word_at(record + offset))) continue;
        known.inputs = offset;
        known.tensor_tag = ((const struct value *)word_at(record + offset))->tag;
    }
}

static void find_items(uintptr_t record) {
    const struct value *first = (const struct value *)word_at(record + known.inputs);
    if (!first || !word_at(record + known.inputs + WORD) || first->tag == known.tensor_tag ||
        !mappings_cover(probing->memory, first->payload, LIST_BYTES_SEARCHED))
        return;
    for (size_t offset = WORD; offset + WORD < LIST_BYTES_SEARCHED && !known.items; offset += WORD) {
        uintptr_t start = word_at(first->payload + offset);
        if (word_at(first->payload + offset + WORD) != start + 2 * sizeof(*first) || !are_the_probes(start)) continue;
        known.items = offset;
        known.list_tag = first->tag;
    }
}

/* uses_stubs.S has the first, and calls the second. */
void torch_uses_start(void);
void torch_uses_see_record(uintptr_t record);

__attribute__((used)) void torch_uses_see_record(uintptr_t record) {
    if (__atomic_load_n(&known.is_listening, __ATOMIC_ACQUIRE)) see_inputs(record);
    if (probing && known.inputs) find_items(record);
    if (probing) find_inputs(record);
}

static uint64_t add_callback(void) {
    struct record_callback callback = {torch_uses_start, .probability = 1, .needs_inputs = true};
    memset(callback.scopes, true, sizeof(callback.scopes));
    return known.add_callback(callback);
}

static uintptr_t tensor_of(PyObject *object) {
    const struct wrapper_layout *wrapper = &known.layout->wrappers[WRAPPER_TENSOR];
    return object && PyObject_TypeCheck(object, wrapper->base) ? word_at((uintptr_t)object + wrapper->to_native) : 0;
}

enum { MOST_WRAPPED = 9 };

/* Every calling convention has `self` and up to three words, and a function is not harmed by more than it takes. */
typedef PyObject *any_function(PyObject *self, void *arguments, intptr_t third, void *fourth);

static struct wrapped {
    PyMethodDef definition; /* a copy, with a stub in the function's place */
    any_function *function;
    enum torch_use use;
    bool is_method;
} wrapped[MOST_WRAPPED];
static size_t wrapped_count;

static PyObject *first_argument(int flags, void *arguments, intptr_t count) {
    if (flags & METH_FASTCALL) return count ? *(PyObject **)arguments : NULL;
    if (flags & METH_VARARGS) return PyTuple_GET_SIZE(arguments) ? PyTuple_GET_ITEM(arguments, 0) : NULL;
    return arguments;
}

/* It uses one tensor, or a tuple of them. */
static PyObject *call(const struct wrapped *own, PyObject *self, void *arguments, intptr_t third, void *fourth) {
    PyObject *used = own->is_method ? self : first_argument(own->definition.ml_flags, arguments, third);
    see_tensor(tensor_of(used), own->use);
    for (Py_ssize_t i = 0; used && PyTuple_Check(used) && i < PyTuple_GET_SIZE(used); i++)
        see_tensor(tensor_of(PyTuple_GET_ITEM(used, i)), own->use);
    return own->function(self, arguments, third, fourth);
}

#define STUB(index) \
    static PyObject *stub_##index(PyObject *self, void *arguments, intptr_t third, void *fourth) { \
        return call(&wrapped[index], self, arguments, third, fourth); \
    }
/* clang-format off */
STUB(0) STUB(1) STUB(2) STUB(3) STUB(4) STUB(5) STUB(6) STUB(7) STUB(8)
static any_function *const stubs[MOST_WRAPPED] = {stub_0, stub_1, stub_2, stub_3, stub_4,
                                                  stub_5, stub_6, stub_7, stub_8};
/* clang-format on */

/* The object stays the same one, so PyTorch and Dynamo still know it. */
static PyObject *wrap(PyObject *self, PyObject *arguments) {
    PyObject *target = self;
    int use = 0;
    if (!PyArg_ParseTuple(arguments, "Oi", &target, &use)) return NULL;
    bool is_method = Py_TYPE(target) == &PyMethodDescr_Type;
    PyMethodDef **definition = is_method                   ? &((PyMethodDescrObject *)target)->d_method
                               : PyCFunction_Check(target) ? &((PyCFunctionObject *)target)->m_ml
                                                           : NULL;
    if (!definition || ((*definition)->ml_flags & METH_METHOD) || wrapped_count == MOST_WRAPPED)
        return PyErr_Format(PyExc_RuntimeError, "%R is of a sort that cannot be watched", target);
    struct wrapped *own = &wrapped[wrapped_count];
    *own = (struct wrapped){**definition, (any_function *)(void (*)(void))(*definition)->ml_meth, (enum torch_use)use,
                            is_method};
    own->definition.ml_meth = (PyCFunction)(void (*)(void))stubs[wrapped_count++];
    *definition = &own->definition;
    Py_RETURN_NONE;
}

/* Takes a function, and the two tensors that it gives to an operator, first as they are and then in a list. */
static PyObject *observe_operators(PyObject *self, PyObject *arguments) {
    PyObject *function = self;
    PyObject *first = self;
    PyObject *second = self;
    if (!PyArg_ParseTuple(arguments, "OOO", &function, &first, &second)) return NULL;
    probing->tensors[0] = tensor_of(first);
    probing->tensors[1] = tensor_of(second);
    uint64_t handle = add_callback();
    PyObject *result = PyObject_CallObject(function, NULL);
    known.remove_callback(handle);
    if (!result || known.items) return result;
    Py_DECREF(result);
    return PyErr_Format(PyExc_RuntimeError, "could not find an operator's inputs");
}

void torch_uses_find_functions(void) {
    void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return;
    *(void **)&known.add_callback = dlsym(library, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE");
    *(void **)&known.remove_callback = dlsym(library, "_ZN2at14removeCallbackEm");
    dlclose(library);
}

bool torch_uses_calibrate(const struct probe *probe, const struct torch_layout *layout, torch_use_listener *listener,
                          char *problem, size_t problem_size) {
    static PyMethodDef functions[] = {{"wrap", wrap, METH_VARARGS, NULL},
                                      {"observe_operators", observe_operators, METH_VARARGS, NULL},
                                      {NULL, NULL, 0, NULL}};
    text_format(problem, problem_size, "%s",
                !layout->complete                               ? "PyTorch's layout could not be measured"
                : !known.add_callback || !known.remove_callback ? "that needs PyTorch 2"
                                                                : "");
    if (problem[0]) return true;
    known.layout = layout;
    known.listener = listener;
    probing = &(struct probe_state){.memory = probe->memory};
    bool has_finished = cpython_run_probe(probe->source, functions) == SCRIPT_FINISHED;
    probing = NULL;
    return has_finished || cpython_take_probe_failure(problem, problem_size);
}

void torch_uses_listen(bool on) {
    __atomic_store_n(&known.is_listening, on, __ATOMIC_RELEASE);
    if (on) known.handle = add_callback();
    if (!on) known.remove_callback(known.handle);
}
