/* Has a function called between two bytecodes. */
#include "foreign/cpython/internals.h"

#if PY_VERSION_HEX >= 0x030C0000
bool cpython_call_on_own_thread(PyThreadState *thread, int (*function)(void *)) {
    (void)thread, (void)function;
    return false;
}

bool cpython_call_soon(PyThreadState *thread, int (*function)(void *)) {
    return thread->interp == PyInterpreterState_Main() &&
           _PyEval_AddPendingCall(thread->interp, function, NULL, 0) == 0;
}
#else
static int (*wanted_call)(void *);
static _Thread_local Py_tracefunc jobs_profiler __attribute__((tls_model("initial-exec")));

static void set_own_profiler(PyThreadState *thread, Py_tracefunc profiler) {
    thread->c_profilefunc = profiler;
    bool on = profiler && !thread->tracing;
#if PY_VERSION_HEX >= 0x030B0000
    if (on) thread->cframe->use_tracing = 255;
#elif PY_VERSION_HEX >= 0x030A0000
    if (on) thread->cframe->use_tracing = 1;
#else
    if (on) thread->use_tracing = 1;
#endif
}

/* The interpreter works out afresh whether to go on tracing when this returns. */
static int profile_once(PyObject *self, PyFrameObject *frame, int event, PyObject *argument) {
    set_own_profiler(PyThreadState_Get(), jobs_profiler);
    if (jobs_profiler && jobs_profiler(self, frame, event, argument) != 0) return -1;
    return __atomic_load_n(&wanted_call, __ATOMIC_RELAXED)(NULL);
}

/* Pending calls wait for the main thread here, and it may be asleep in a join. Any other thread borrows its own
 * profile hook for one event, which it passes on. */
bool cpython_call_on_own_thread(PyThreadState *thread, int (*function)(void *)) {
    if (thread->interp != PyInterpreterState_Main() || thread->thread_id == _PyRuntime.main_thread) return false;
    __atomic_store_n(&wanted_call, function, __ATOMIC_RELAXED);
    if (thread->c_profilefunc != profile_once) jobs_profiler = thread->c_profilefunc;
    set_own_profiler(thread, profile_once);
    return true;
}

bool cpython_call_soon(PyThreadState *thread, int (*function)(void *)) {
    return thread->interp == PyInterpreterState_Main() && Py_AddPendingCall(function, NULL) == 0;
}
#endif
