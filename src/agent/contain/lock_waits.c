#include "foreign/cpython/cpython.h"

#include "agent/contain/lock_waits.h"
#include "base/text.h"

static struct {
    void (*before_wait)(void);
    bool gave_up;
} limited;
static _Thread_local bool is_limited __attribute__((tls_model("initial-exec")));

static PyObject *acquire_within(PyCFunctionWithKeywords usual, PyObject *lock, int seconds) {
    PyObject *arguments = Py_BuildValue("(Oi)", Py_True, seconds);
    PyObject *acquired = arguments ? usual(lock, arguments, NULL) : NULL;
    Py_XDECREF(arguments);
    return acquired;
}

/* One collection may have thousands of finalizers that want the same lock, so only the first waits in vain. */
static PyObject *acquire(PyCFunctionWithKeywords usual, PyObject *lock, PyObject *arguments, PyObject *options) {
    static char *names[] = {"blocking", "timeout", NULL};
    int blocks = true;
    double timeout = -1;
    if (!is_limited) return usual(lock, arguments, options);
    if (!PyArg_ParseTupleAndKeywords(arguments, options, "|pd", names, &blocks, &timeout)) return NULL;
    if (!blocks || timeout >= 0) return usual(lock, arguments, options);
    PyObject *acquired = acquire_within(usual, lock, 0);
    if (acquired == Py_False && !limited.gave_up) {
        Py_DECREF(acquired);
        if (limited.before_wait) limited.before_wait();
        acquired = acquire_within(usual, lock, SECONDS_FOR_A_LOCK);
    }
    if (acquired != Py_False) return acquired;
    Py_DECREF(acquired);
    limited.gave_up = true;
    return PyErr_Format(PyExc_TimeoutError, "Stanch's containment ran this finalizer, and its lock stayed taken");
}

static PyCFunctionWithKeywords usual_acquires[2];

static PyObject *acquire_lock(PyObject *lock, PyObject *arguments, PyObject *options) {
    return acquire(usual_acquires[0], lock, arguments, options);
}

static PyObject *acquire_recursive_lock(PyObject *lock, PyObject *arguments, PyObject *options) {
    return acquire(usual_acquires[1], lock, arguments, options);
}

/* Every blocking class of the threading module, and queue.Queue, is built on these two types. */
static void set_hooks(bool wanted) {
    static const char *const types[] = {"LockType", "RLock"};
    const PyCFunctionWithKeywords own[] = {acquire_lock, acquire_recursive_lock};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        PyObject *type = cpython_global("_thread", types[i]);
        PyMethodDef *method = type && PyType_Check(type) ? ((PyTypeObject *)type)->tp_methods : NULL;
        for (; method && method->ml_name; method++) {
            if (method->ml_flags != (METH_VARARGS | METH_KEYWORDS)) continue;
            void **slot = (void **)&method->ml_meth;
            if (!usual_acquires[i] && text_starts_with(method->ml_name, "acquire"))
                *(void **)&usual_acquires[i] = *slot;
            if (*slot == (void *)(wanted ? usual_acquires[i] : own[i]))
                *slot = (void *)(wanted ? own[i] : usual_acquires[i]);
        }
    }
}

void lock_waits_limit(void (*work)(void), void (*before_wait)(void)) {
    is_limited = true;
    limited.before_wait = before_wait;
    set_hooks(true);
    work();
    set_hooks(false);
    is_limited = false;
}

bool lock_waits_gave_up(void) { return limited.gave_up; }
