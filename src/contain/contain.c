/* Containment's work at a safe point: it sets itself up, and makes the attempts that fall due. */
#include "contain/severance.h"

#include "agent/gpu/cuda_pools.h"
#include "agent/python/modules.h"
#include "agent/python/torch_watch.h"
#include "agent/snapshot.h"
#include "agent/watch.h"
#include "contain/anatomy.h"
#include "contain/contain.h"
#include "contain/pacing.h"
#include "record/facts.h"

static PyObject *collector;

/* What is frozen in the child is out of reach of its collector, and of its containment. */
static void shield_forks(void) {
    PyObject *freeze = PyObject_GetAttrString(collector, "freeze");
    PyObject *register_at_fork = modules_global("posix", "register_at_fork");
    PyObject *options = freeze && register_at_fork ? Py_BuildValue("{sO}", "after_in_child", freeze) : NULL;
    PyObject *nothing = options ? PyTuple_New(0) : NULL;
    if (nothing) Py_XDECREF(PyObject_Call(register_at_fork, nothing, options));
    Py_XDECREF(nothing);
    Py_XDECREF(options);
    Py_XDECREF(freeze);
}

static void prepare(void) {
    if (!collector) {
        collector = PyImport_ImportModule("gc");
        if (collector) shield_forks();
    }
    if (!PyErr_Occurred() && torch_watch_layout()->complete) anatomy_measure();
}

static void collect(int generation) {
    if (!PyErr_Occurred()) Py_XDECREF(PyObject_CallMethod(collector, "collect", "i", generation));
}

static void sever(void) {
    if (!PyErr_Occurred()) severance_free_dead();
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
    pacing_end_attempt();
}

static void see_step(void) {
    struct due due = pacing_see_step();
    if (due.snapshot) snapshot_take(FOR_LEAK, (struct failed_allocation){0});
    if (due.attempt) attempt();
}

bool contain_takes_snapshot(void) { return pacing_defers_snapshot(); }

bool contain_serve(bool step_has_ended) {
    if (!step_has_ended) agent_set_fact(FACT_CONTAINS, "yes");
    prepare();
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    if (!cuda_pools_are_capturing()) {
        cuda_pools_repair();
        if (step_has_ended && collector && !PyErr_Occurred()) see_step();
    }
    /* An exception by now is that of one of the job's signal handlers. */
    return !PyErr_Occurred();
}
