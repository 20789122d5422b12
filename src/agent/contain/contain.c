/* Containment's work at a safe point: it sets itself up, and makes the attempts that fall due. */
#include "foreign/cpython/cpython.h"

#include "agent/contain/cycle_breaking.h"

#include "agent/contain/contain.h"
#include "agent/contain/lock_waits.h"
#include "agent/contain/owning_pointers.h"
#include "agent/contain/pacing.h"
#include "agent/contain/side_thread.h"
#include "agent/gpu/cuda_pools.h"
#include "agent/snapshot/snapshot.h"
#include "record/facts.h"

static PyObject *collector;

/* What is frozen in the child is out of reach of its collector, and of its containment. */
static void shield_forks(void) {
    PyObject *freeze = PyObject_GetAttrString(collector, "freeze");
    PyObject *register_at_fork = cpython_global("posix", "register_at_fork");
    PyObject *options = freeze && register_at_fork
                            ? Py_BuildValue("{sOsN}", "after_in_child", freeze, "before", side_thread_fork_handler())
                            : NULL;
    PyObject *nothing = options ? PyTuple_New(0) : NULL;
    if (nothing) Py_XDECREF(PyObject_Call(register_at_fork, nothing, options));
    Py_XDECREF(nothing);
    Py_XDECREF(options);
    Py_XDECREF(freeze);
}

static void shield_exit(void) {
    PyObject *module = PyImport_ImportModule("atexit");
    if (module) Py_XDECREF(PyObject_CallMethod(module, "register", "N", side_thread_exit_handler()));
    Py_XDECREF(module);
}

static void prepare(void) {
    if (!collector) {
        collector = PyImport_ImportModule("gc");
        if (collector) shield_forks();
        if (!PyErr_Occurred()) shield_exit();
    }
    if (!PyErr_Occurred() && agent.torch.complete) owning_pointers_measure();
}

static bool may_act(void) {
    if (lock_waits_gave_up())
        recording_set_fact(FACT_SPARED, "a finalizer waited in vain for a lock, so containment has stopped");
    return !lock_waits_gave_up() && !PyErr_Occurred() && !side_thread_is_busy();
}

static void run_aside(void (*work)(void), bool collects) {
    if (getenv("DISPLAY") && cpython_global("_tkinter", "__name__")) {
        recording_set_fact(FACT_SPARED, "the job may have Tk's objects, which only their own thread can free");
    } else {
        side_thread_run(work, collects);
    }
}

static int generation_in_hand;

static void run_collector(void) { Py_XDECREF(PyObject_CallMethod(collector, "collect", "i", generation_in_hand)); }

/* A collector that is enabled may run on this thread at any moment, and its finalizers may depend on the thread. */
static void collect(int generation) {
    if (!may_act()) return;
    generation_in_hand = generation;
    bool is_enabled = cpython_allow_collections(false);
    cpython_allow_collections(is_enabled);
    if (is_enabled) lock_waits_limit(run_collector, NULL);
    if (!is_enabled) run_aside(run_collector, true);
}

static void sever(void) {
    if (may_act()) run_aside(cycle_breaking_free_dead, false);
}

/* Stops at what frees most of the rise. A full collection is the slowest, so it comes last unless it is what paid the
 * last time. */
static void free_most(void) {
    static bool collector_pays = true;
    collect(1);
    if (!pacing_has_paid() && collector_pays) collect(2);
    bool collected_all = collector_pays;
    collector_pays = pacing_has_paid();
    if (!pacing_has_paid()) sever();
    if (!pacing_has_paid() && !collected_all) {
        collect(2);
        collector_pays = pacing_has_paid();
    }
}

static void attempt(void) {
    pacing_begin_attempt();
    this_thread.gives_back = true;
    free_most();
    /* The rest is cycles of the other kind, and those that a young collection found alive and made old. */
    if (pacing_add_leftovers()) {
        collect(2);
        sever();
    }
    this_thread.gives_back = false;
}

/* What an attempt has freed is known only once its side thread has ended. */
static void see_step(void) {
    static bool attempt_is_open;
    if (!attempt_is_open) {
        struct due due = pacing_see_step();
        if (due.snapshot) snapshot_take(FOR_LEAK, (struct failed_allocation){0});
        if (due.attempt) attempt();
        attempt_is_open = due.attempt;
    }
    if (!attempt_is_open || side_thread_is_busy()) return;
    attempt_is_open = false;
    pacing_end_attempt();
}

bool contain_takes_snapshot(void) { return pacing_defers_snapshot(); }

bool contain_serve(bool step_has_ended) {
    if (!step_has_ended) recording_set_fact(FACT_CONTAINS, "yes");
    prepare();
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    if (!cuda_pools_are_capturing()) {
        cuda_pools_repair();
        if (step_has_ended && collector && !PyErr_Occurred()) see_step();
    }
    /* An exception by now is that of one of the job's signal handlers. */
    return !PyErr_Occurred();
}
