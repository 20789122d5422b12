#include "foreign/cpython/cpython.h"

#include "agent/contain/side_thread.h"

#include <semaphore.h>

#include "agent/contain/lock_waits.h"
#include "agent/core/agent.h"

enum { MILLISECONDS_JOB_WAITS = 1000, MILLISECONDS_BEFORE_FORK = 100 };

static struct {
    void (*work)(void);
    bool is_busy;
    bool collects;
    sem_t go_on;
} side;

bool side_thread_is_busy(void) { return side.is_busy; }

static void let_job_go_on(void) { sem_post(&side.go_on); }

/* A finalizer that logs makes the threading module list this thread, and a job may join all that are listed. */
static void leave_list_of_threads(void) {
    PyObject *threads = cpython_global("threading", "_active");
    PyObject *own = threads && PyDict_Check(threads) ? PyLong_FromUnsignedLong(PyThread_get_thread_ident()) : NULL;
    if (own) PyDict_DelItem(threads, own);
    Py_XDECREF(own);
}

static void *run(void *unused) {
    PyGILState_STATE state = PyGILState_Ensure();
    this_thread.gives_back = true;
    lock_waits_limit(side.work, let_job_go_on);
    this_thread.gives_back = false;
    leave_list_of_threads();
    PyErr_Clear();
    side.is_busy = false;
    let_job_go_on();
    PyGILState_Release(state);
    return unused;
}

/* Returns false if the time runs out. */
static bool await_word(long milliseconds) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    milliseconds += deadline.tv_nsec / 1000000;
    deadline = (struct timespec){deadline.tv_sec + milliseconds / 1000, milliseconds % 1000 * 1000000};
    int result = 0;
    Py_BEGIN_ALLOW_THREADS;
    while ((result = sem_timedwait(&side.go_on, &deadline)) != 0 && errno == EINTR) {}
    Py_END_ALLOW_THREADS;
    return result == 0;
}

/* A collection that the thread had begun would never end in the child, and no other could start. Its garbage is lost.
 */
static void forget_in_child(void) {
    if (side.is_busy && side.collects && !this_thread.gives_back) cpython_abandon_collection();
    side.is_busy = false;
}

void side_thread_run(void (*work)(void), bool collects) {
    static bool sees_forks;
    sees_forks = sees_forks || pthread_atfork(NULL, NULL, forget_in_child) == 0;
    side.collects = collects;
    pthread_t thread;
    sem_init(&side.go_on, 0, 0);
    side.work = work;
    if (pthread_create(&thread, NULL, run, NULL) != 0) return;
    side.is_busy = true;
    pthread_detach(thread);
    await_word(MILLISECONDS_JOB_WAITS);
}

static PyObject *await_end(PyObject *patience, PyObject *unused) {
    (void)unused;
    while (side_thread_is_busy() && await_word(PyLong_AsLong(patience))) {}
    Py_RETURN_NONE;
}

static PyObject *make_handler(long milliseconds) {
    static PyMethodDef definition = {"_stanch_await_containment", await_end, METH_NOARGS, NULL};
    PyObject *patience = PyLong_FromLong(milliseconds);
    PyObject *handler = patience ? PyCFunction_New(&definition, patience) : NULL;
    Py_XDECREF(patience);
    return handler;
}

/* A child would never get a lock that a finalizer has. One that does not move for this long is still waiting for it. */
PyObject *side_thread_fork_handler(void) { return make_handler(MILLISECONDS_BEFORE_FORK); }

/* A thread that wants the GIL after the job's exit is ended on the spot, which C++ destructors do not survive. */
PyObject *side_thread_exit_handler(void) { return make_handler(SECONDS_FOR_A_LOCK * 1000 + MILLISECONDS_JOB_WAITS); }
