/* Decides when to act. Nothing says how many bytes are dead, so it goes by how far live bytes have risen. */
#include "contain/severance.h"

#include <sys/param.h>

#include "agent/gpu/cuda_pools.h"
#include "agent/ledger.h"
#include "agent/python/modules.h"
#include "agent/python/torch_watch.h"
#include "agent/snapshot.h"
#include "agent/stacks.h"
#include "contain/anatomy.h"
#include "contain/contain.h"
#include "record/facts.h"

/* The budget doubles while attempts free nothing, so that a job that rightly grows pays for few. */
#define LARGEST_BUDGET ((int64_t)(1024 * MIB))

/* A leak is named from a snapshot with several steps of it. Python's small objects count against no budget. */
enum { STEPS_OF_EVIDENCE = 5, MOST_SNAPSHOTS = 4, MOST_STEPS_BETWEEN = 8192, STEPS_BETWEEN_COUNTS = 8 };

static struct {
    int64_t floor; /* the least that has been live since the last attempt */
    int64_t budget;
    int64_t small; /* the bytes of small blocks, which take a while to add up */
    uint64_t steps;
    unsigned snapshots;
    bool is_paying; /* the last attempt freed most of the rise */
    bool collector_pays;
    bool owes_snapshot;
} pace = {.floor = INT64_MAX, .budget = CONTAINMENT_BUDGET, .collector_pays = true};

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

static bool is_inside_backward(void) {
    const struct stack *stack = stacks_current(SIZE_MAX);
    return stack->calls_engine || stack->under_engine || this_thread.serves_backward;
}

static void count_small_blocks(void *unused) {
    (void)unused;
    pace.small = ledger_totals().all - ledger_large_bytes();
}

static int64_t live_bytes(bool afresh) {
    if (afresh) agent_locked(count_small_blocks, NULL);
    return ledger_large_bytes() + pace.small;
}

static bool has_paid(int64_t live) { return (live - live_bytes(true)) * 2 > live - pace.floor; }

static void collect(int generation) {
    if (!PyErr_Occurred()) Py_XDECREF(PyObject_CallMethod(collector, "collect", "i", generation));
}

/* A full collection is the slowest, so it comes last unless it is what paid the last time. */
static void attempt(int64_t live) {
    this_thread.gives_back = true;
    collect(1);
    if (!has_paid(live) && pace.collector_pays) collect(2);
    bool collected_all = pace.collector_pays;
    pace.collector_pays = has_paid(live);
    if (!has_paid(live) && !PyErr_Occurred()) severance_free_dead();
    if (!has_paid(live) && !collected_all) {
        collect(2);
        pace.collector_pays = has_paid(live);
    }
    this_thread.gives_back = false;
    pace.is_paying = has_paid(live);
    pace.budget = pace.is_paying ? CONTAINMENT_BUDGET : MIN(2 * pace.budget, LARGEST_BUDGET);
    pace.floor = live_bytes(false);
    pace.steps = 0;
}

static void see_step(void) {
    int64_t live = live_bytes(pace.steps % STEPS_BETWEEN_COUNTS == 0);
    pace.floor = MIN(pace.floor, live);
    pace.steps++;
    if ((!pace.is_paying || pace.owes_snapshot) && pace.steps < STEPS_OF_EVIDENCE) return;
    bool over_budget = live - pace.floor >= pace.budget;
    bool is_due = over_budget || pace.steps >= MOST_STEPS_BETWEEN;
    if ((!is_due && !pace.owes_snapshot) || is_inside_backward()) return;
    if (pace.owes_snapshot || (over_budget && !pace.is_paying && pace.snapshots++ < MOST_SNAPSHOTS))
        snapshot_take(FOR_LEAK, (struct failed_allocation){0});
    pace.owes_snapshot = false;
    if (is_due) attempt(live_bytes(true));
}

bool contain_takes_snapshot(void) { return pace.owes_snapshot = pace.is_paying && pace.steps < STEPS_OF_EVIDENCE; }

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
