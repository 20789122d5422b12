#include "foreign/cpython/cpython.h"

#include "agent/contain/tensor_methods.h"

static const char *const guards[] = {"DisableTorchFunction", "_DisableTorchDispatch"};

static bool drop(PyObject *result) {
    Py_XDECREF(result);
    PyErr_Clear();
    return result != NULL;
}

/* In older releases a guard has no __enter__, and holds for as long as it lives. */
static bool enter(const char *guard, PyObject **out) {
    PyObject *type = cpython_global("torch._C", guard);
    if (!type) return true;
    *out = PyObject_CallNoArgs(type);
    if (!*out) return drop(NULL);
    return !PyObject_HasAttrString(*out, "__enter__") || drop(PyObject_CallMethod(*out, "__enter__", NULL));
}

static void leave(PyObject *guard) {
    if (guard && PyObject_HasAttrString(guard, "__exit__"))
        drop(PyObject_CallMethod(guard, "__exit__", "OOO", Py_None, Py_None, Py_None));
    Py_XDECREF(guard);
}

static bool act(enum tensor_action action, PyObject *const *tensors, size_t count) {
    static const char *const names[] = {
        [ACTION_REVIVE] = "_fix_weakref", [ACTION_DROP_GRAD] = "grad", [ACTION_DETACH] = "detach_"};
    PyObject *base = cpython_global("torch._C", "TensorBase");
    if (!base) base = cpython_global("torch._C", "_TensorBase");
    PyObject *member = base ? PyObject_GetAttrString(base, names[action]) : NULL;
    bool well = member || action == ACTION_REVIVE;
    for (size_t i = 0; member && well && i < count; i++) {
        well = drop(action == ACTION_DROP_GRAD ? PyObject_CallMethod(member, "__set__", "OO", tensors[i], Py_None)
                                               : PyObject_CallOneArg(member, tensors[i]));
    }
    drop(member);
    return well;
}

bool tensor_methods_call(enum tensor_action action, PyObject *const *tensors, size_t count) {
    PyObject *entered[COUNT_OF(guards)] = {0};
    bool well = true;
    for (size_t i = 0; well && i < COUNT_OF(guards); i++) well = enter(guards[i], &entered[i]);
    well = well && act(action, tensors, count);
    for (size_t i = COUNT_OF(guards); i-- > 0;) leave(entered[i]);
    return well;
}
