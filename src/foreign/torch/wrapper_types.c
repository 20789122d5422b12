#include "foreign/cpython/cpython.h"

#include "foreign/torch/torch.h"

PyTypeObject *torch_wrapper_base(PyTypeObject *type) {
    while (type->tp_base && (size_t)type->tp_base->tp_basicsize > sizeof(PyObject)) type = type->tp_base;
    return type;
}

const struct wrapper_layout *torch_wrapper_of(const struct torch_layout *layout, PyTypeObject *type) {
    if (!layout->complete) return NULL;
    PyTypeObject *base = torch_wrapper_base(type);
    for (int kind = 0; kind < WRAPPER_KINDS; kind++) {
        const struct wrapper_layout *wrapper = &layout->wrappers[kind];
        /* Each C++ node class has a Python type of its own, and they share no base. */
        if (base == wrapper->base || (kind == WRAPPER_NATIVE_NODE && base->tp_dealloc == wrapper->base->tp_dealloc))
            return wrapper;
    }
    return NULL;
}
