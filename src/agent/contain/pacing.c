#include "agent/contain/pacing.h"

#include <sys/param.h>

#include "agent/ledger/ledger.h"
#include "agent/stacks/stacks.h"

/* A leak is named from a snapshot with several steps of it. Python's small objects count against no budget. */
enum { STEPS_OF_EVIDENCE = 5, MOST_SNAPSHOTS = 4, MOST_STEPS_BETWEEN = 8192, STEPS_BETWEEN_COUNTS = 8 };
/* Growth has ended once live memory has gained less than this for so many steps. */
enum { MOST_DOUBLINGS = 5, NOTABLE_GAIN = 1 << 20, QUIET_STEPS = 64 };

static struct {
    int64_t risen; /* what was live when the attempt began */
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
    bool owes_snapshot;
} pace = {.floor = INT64_MAX, .most_steps = MOST_STEPS_BETWEEN};

static bool is_inside_backward(void) {
    const struct stack *stack = stacks_current(SIZE_MAX);
    return stack->calls_engine || stack->under_engine || this_thread.serves_backward;
}

static void count_small_blocks(void *unused) {
    (void)unused;
    pace.small = ledger_seen_bytes(false) - ledger_large_bytes();
}

static int64_t live_bytes(bool afresh) {
    if (afresh) agent_locked(count_small_blocks, NULL);
    return ledger_large_bytes() + pace.small;
}

/* A job that rightly grows pays for few attempts. A single rise, as when an optimizer makes its state, is no growth. */
static int64_t budget(void) {
    unsigned doublings = pace.misses ? MIN(pace.misses - 1, (unsigned)MOST_DOUBLINGS) : 0;
    return ((int64_t)CONTAINMENT_BUDGET << doublings) + pace.swing;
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
    if (pace.clock != RELAXED_GET(recording.followed_clock)) pace.misses = 0;
    pace.clock = RELAXED_GET(recording.followed_clock);
}

struct due pacing_see_step(void) {
    struct due due = {0};
    int64_t live = live_bytes(pace.steps % STEPS_BETWEEN_COUNTS == 0);
    pace.floor = MIN(pace.floor, live);
    pace.steps++;
    forget_past_growth(live);
    if ((!pace.is_paying || pace.owes_snapshot) && pace.steps < STEPS_OF_EVIDENCE) return due;
    bool over_budget = live - pace.floor >= budget();
    bool is_due = over_budget || pace.steps >= pace.most_steps;
    if ((!is_due && !pace.owes_snapshot) || is_inside_backward()) return due;
    due.snapshot = pace.owes_snapshot || (over_budget && !pace.is_paying && pace.snapshots++ < MOST_SNAPSHOTS);
    due.attempt = is_due;
    pace.owes_snapshot = false;
    return due;
}

bool pacing_defers_snapshot(void) { return pace.owes_snapshot = pace.is_paying && pace.steps < STEPS_OF_EVIDENCE; }

void pacing_begin_attempt(void) { pace.risen = live_bytes(true); }

bool pacing_has_paid(void) { return (pace.risen - live_bytes(true)) * 2 > pace.risen - pace.floor; }

bool pacing_add_leftovers(void) {
    pace.left = pacing_has_paid() ? MAX(pace.left + live_bytes(false) - pace.floor, 0) : 0;
    if (pace.left < CONTAINMENT_BUDGET / 2) return false;
    pace.left = 0;
    return true;
}

/* Rightful growth may hide a leak. What the attempt freed says how many steps the leak takes to fill one budget. */
void pacing_end_attempt(void) {
    int64_t live = pace.risen;
    pace.is_paying = pacing_has_paid();
    pace.misses = pace.is_paying || live - pace.floor < CONTAINMENT_BUDGET ? 0 : pace.misses + 1;
    pace.floor = pace.peak = live_bytes(false);
    pace.most_steps = MOST_STEPS_BETWEEN;
    if (!pace.is_paying && live > pace.floor)
        pace.most_steps = MIN(pace.most_steps, pace.steps * CONTAINMENT_BUDGET / (uint64_t)(live - pace.floor));
    pace.steps = pace.steps_at_peak = 0;
    pace.swing = 0;
}
