/* Decides when to act. Nothing says how many bytes are dead, so it goes by how far live bytes have risen. */
#include "contain/severance.h"

#include <sys/param.h>

#include "agent/gpu/cuda_pools.h"
#include "agent/ledger.h"
#include "agent/python/modules.h"
#include "agent/python/torch_watch.h"
#include "agent/snapshot.h"
#include "agent/stacks.h"
#include "agent/watch.h"
#include "contain/anatomy.h"
#include "contain/contain.h"
#include "record/facts.h"

/* A leak is named from a snapshot with several steps of it. Python's small objects count against no budget. */
enum { STEPS_OF_EVIDENCE = 5, MOST_SNAPSHOTS = 4, MOST_STEPS_BETWEEN = 8192, STEPS_BETWEEN_COUNTS = 8 };
/* Growth has ended once live memory has gained less than this for so many steps. */
enum { MOST_DOUBLINGS = 5, NOTABLE_GAIN = 1 << 20, QUIET_STEPS = 64 };

static struct {
    int64_t floor; /* the least that has been live since the last attempt */
    int64_t small; /* the bytes of small blocks, which take a while to add up */
    int64_t peak;  /* since the last attempt, as of its last notable gain */
    int64_t swing; /* how far it rose and fell without growing, which is added to the budget */
    int64_t left;  /* what attempts have left of their rises, since one tried everything */
    uint64_t steps;
    uint64_t steps_at_peak;
    uint64_t most_steps;
    uint32_t clock;
    unsigned misses; /* attempts in a row that left most of a budget's rise */
    unsigned snapshots;
    bool is_paying; /* the last attempt freed most of the rise */
    bool collector_pays;
    bool owes_snapshot;
} pace = {.floor = INT64_MAX, .most_steps = MOST_STEPS_BETWEEN, .collector_pays = true};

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

/* A job that rightly grows pays for few attempts. A single rise, as when an optimizer makes its state, is no growth. */
static int64_t budget(void) {
    unsigned doublings = pace.misses ? MIN(pace.misses - 1, (unsigned)MOST_DOUBLINGS) : 0;
    return ((int64_t)CONTAINMENT_BUDGET << doublings) + pace.swing;
}

/* Rightful growth may hide a leak. What the attempt freed says how many steps the leak takes to fill one budget. */
static void plan_next_attempt(int64_t live) {
    pace.is_paying = has_paid(live);
    pace.misses = pace.is_paying || live - pace.floor < CONTAINMENT_BUDGET ? 0 : pace.misses + 1;
    pace.floor = pace.peak = live_bytes(false);
    pace.most_steps = MOST_STEPS_BETWEEN;
    if (!pace.is_paying && live > pace.floor)
        pace.most_steps = MIN(pace.most_steps, pace.steps * CONTAINMENT_BUDGET / (uint64_t)(live - pace.floor));
    pace.steps = pace.steps_at_peak = 0;
    pace.swing = 0;
}

/* An attempt stops at what frees most of the rise. The rest adds up: cycles of the other kind, and those that a young
 * collection found alive and made old. */
static void free_what_was_left(int64_t live) {
    pace.left = has_paid(live) ? MAX(pace.left + live_bytes(false) - pace.floor, 0) : 0;
    if (pace.left < CONTAINMENT_BUDGET / 2) return;
    pace.left = 0;
    collect(2);
    if (!PyErr_Occurred()) severance_free_dead();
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
    free_what_was_left(live);
    this_thread.gives_back = false;
    plan_next_attempt(live);
}

/* That an import grew, or a buffer filled, says nothing of what follows it. */
static void forget_past_growth(int64_t live) {
    if (live >= pace.peak + NOTABLE_GAIN) {
        pace.peak = live;
        pace.steps_at_peak = pace.steps;
    }
    if (pace.misses && pace.steps >= pace.steps_at_peak + QUIET_STEPS) {
        pace.misses = 0;
        pace.swing = pace.peak - pace.floor;
    }
    if (pace.clock != watch_followed_clock()) pace.misses = 0;
    pace.clock = watch_followed_clock();
}

static void see_step(void) {
    int64_t live = live_bytes(pace.steps % STEPS_BETWEEN_COUNTS == 0);
    pace.floor = MIN(pace.floor, live);
    pace.steps++;
    forget_past_growth(live);
    if ((!pace.is_paying || pace.owes_snapshot) && pace.steps < STEPS_OF_EVIDENCE) return;
    bool over_budget = live - pace.floor >= budget();
    bool is_due = over_budget || pace.steps >= pace.most_steps;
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
