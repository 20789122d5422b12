/* A frame's locals, iterators and owner. */
#include "foreign/cpython/internals.h"

#include "base/hash.h"
#include "base/text.h"

static int local_count(const PyCodeObject *code) {
#if PY_VERSION_HEX >= 0x030B0000
    return code->co_nlocalsplus;
#else
    return code->co_nlocals + (int)(PyTuple_GET_SIZE(code->co_cellvars) + PyTuple_GET_SIZE(code->co_freevars));
#endif
}

static PyObject *local_name(const PyCodeObject *code, Py_ssize_t index) {
#if PY_VERSION_HEX >= 0x030B0000
    return PyTuple_GET_ITEM(code->co_localsplusnames, index);
#else
    if (index < code->co_nlocals) return PyTuple_GET_ITEM(code->co_varnames, index);
    index -= code->co_nlocals;
    Py_ssize_t cells = PyTuple_GET_SIZE(code->co_cellvars);
    return index < cells ? PyTuple_GET_ITEM(code->co_cellvars, index)
                         : PyTuple_GET_ITEM(code->co_freevars, index - cells);
#endif
}

/* From 3.14 its low bits mark a borrowed reference or an integer. */
static uintptr_t frame_slot(const python_frame *frame, int index) {
#if PY_VERSION_HEX >= 0x030E0000
    return frame->localsplus[index].bits;
#elif PY_VERSION_HEX >= 0x030B0000
    return (uintptr_t)frame->localsplus[index];
#else
    return (uintptr_t)frame->f_localsplus[index];
#endif
}

const void *cpython_frame_self(const python_frame *frame) {
    const PyCodeObject *code = cpython_frame_code(frame);
    if (!code->co_argcount && !(code->co_flags & CO_VARARGS)) return NULL;
    PyObject *first = (PyObject *)(frame_slot(frame, 0) & ~(uintptr_t)3);
    if (first && PyCell_Check(first)) first = PyCell_GET(first);
    return first && PyTuple_CheckExact(first) && Py_SIZE(first) ? PyTuple_GET_ITEM(first, 0) : first;
}

static uint64_t state_of(const PyObject *iterator) {
    const PyTypeObject *type = iterator->ob_type;
    bool shows_progress = type == &PyRangeIter_Type || type == &PyListIter_Type || type == &PyTupleIter_Type ||
                          type == &PyEnum_Type || type == &PyDictIterKey_Type || type == &PyDictIterValue_Type ||
                          type == &PyDictIterItem_Type || type == &PySetIter_Type;
    uint64_t state = 0;
    for (size_t i = sizeof(PyObject) / sizeof(uintptr_t);
         shows_progress && i < (size_t)type->tp_basicsize / sizeof(uintptr_t); i++) {
        state = hash_mix(state, ((const uintptr_t *)iterator)[i]);
    }
    return state;
}

#if PY_VERSION_HEX >= 0x030F0000
/* Each `for` keeps two slots: an iterator and nothing, or a sequence and an index. So does each `with`, for its
 * __exit__ and that method's object. */
uint64_t cpython_iterator_state(const python_frame *frame, uint8_t iterators) {
    for (int index = local_count(cpython_frame_code(frame));; index += 2) {
        const PyObject *object = (PyObject *)(frame_slot(frame, index) & ~(uintptr_t)Py_TAG_BITS);
        if (!object || (frame_slot(frame, index) & Py_TAG_BITS) == Py_INT_TAG) return 0;
        const PyTypeObject *type = object->ob_type;
        if (type == &PyFunction_Type || type == &PyMethodDescr_Type || type == &PyMethod_Type ||
            type == &PyCFunction_Type)
            continue;
        if (--iterators) continue;
        uintptr_t position = frame_slot(frame, index + 1);
        return (position & Py_TAG_BITS) == Py_INT_TAG ? hash_mix((uintptr_t)object, position) : state_of(object);
    }
}
#else
/* Each `with` keeps its __exit__ among the iterators. Whatever else lies there only makes this stop too early, at a
 * slot that is in use all the same. */
uint64_t cpython_iterator_state(const python_frame *frame, uint8_t iterators) {
    for (int index = local_count(cpython_frame_code(frame));; index++) {
        uintptr_t slot = frame_slot(frame, index);
        const PyObject *object = slot & 3 ? NULL : (PyObject *)slot;
        const PyTypeObject *type = object ? object->ob_type : NULL;
        if (type == &PyMethod_Type || type == &PyCFunction_Type) continue;
        if (--iterators == 0) return object ? state_of(object) : 0;
    }
}
#endif

bool cpython_frame_hides_locals(const python_frame *frame) {
#if PY_VERSION_HEX >= 0x030B0000 && PY_VERSION_HEX < 0x030E0000
    return frame->stacktop < 0;
#else
    (void)frame;
    return false;
#endif
}

/* A running frame does not say how much of its evaluation stack is in use, so those slots may be stale. */
void cpython_each_local(python_frame *frame, struct reference_visitor visitor) {
    PyCodeObject *code = cpython_frame_code(frame);
    if (!code) return;
    int locals = local_count(code);
    for (int i = 0; i < locals + code->co_stacksize; i++) {
        uintptr_t slot = frame_slot(frame, i);
        if (slot && !(slot & 3))
            visitor.visit(visitor.context, i < locals ? local_name(code, i) : NULL, (PyObject *)slot, i < locals);
    }
}

void cpython_each_frame_part(python_frame *frame, struct reference_visitor visitor) {
#if PY_VERSION_HEX >= 0x030E0000
    void *parts[] = {frame->frame_obj, (void *)(frame->f_funcobj.bits & ~(uintptr_t)3)};
#elif PY_VERSION_HEX >= 0x030C0000
    void *parts[] = {frame->frame_obj, frame->f_funcobj};
#elif PY_VERSION_HEX >= 0x030B0000
    void *parts[] = {frame->frame_obj, frame->f_func};
#else
    void *parts[] = {frame};
#endif
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i]) visitor.visit(visitor.context, NULL, parts[i], false);
    }
}

void cpython_each_free_variable(PyFunctionObject *function, struct reference_visitor visitor) {
    if (!function->func_closure) return;
    const PyCodeObject *code = (PyCodeObject *)function->func_code;
    Py_ssize_t count = PyTuple_GET_SIZE(function->func_closure);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *name = local_name(code, local_count(code) - count + i);
        visitor.visit(visitor.context, name, PyTuple_GET_ITEM(function->func_closure, i), true);
    }
}

python_frame *cpython_frame_of(PyObject *object) {
    bool generator = PyGen_CheckExact(object) || PyCoro_CheckExact(object) || PyAsyncGen_CheckExact(object);
#if PY_VERSION_HEX >= 0x030B0000
    if (PyFrame_Check(object)) {
        python_frame *frame = ((PyFrameObject *)object)->f_frame;
        return frame->owner == FRAME_OWNED_BY_FRAME_OBJECT ? frame : NULL;
    }
    if (!generator || ((PyGenObject *)object)->gi_frame_state >= FRAME_CLEARED) return NULL;
    return (python_frame *)&((PyGenObject *)object)->gi_iframe;
#else
    (void)generator; /* it refers to a frame object */
    return PyFrame_Check(object) ? (PyFrameObject *)object : NULL;
#endif
}

#if PY_VERSION_HEX >= 0x030B0000
python_frame *cpython_running_frame_of(PyObject *frame_object) {
    python_frame *frame = ((PyFrameObject *)frame_object)->f_frame;
    return frame->owner == FRAME_OWNED_BY_FRAME_OBJECT ? NULL : frame;
}

bool cpython_frame_is_threads(const python_frame *frame) { return frame->owner == FRAME_OWNED_BY_THREAD; }

PyObject *cpython_frame_object(const python_frame *frame) { return (PyObject *)frame->frame_obj; }
#else
python_frame *cpython_running_frame_of(PyObject *frame_object) {
    (void)frame_object;
    return NULL;
}

bool cpython_frame_is_threads(const python_frame *frame) { return frame->f_gen == NULL; }

PyObject *cpython_frame_object(const python_frame *frame) { return (PyObject *)frame; }
#endif
