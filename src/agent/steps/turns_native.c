/* Machine code does not show its loops, so a stack of the program's own that allocates again and again stands for one.
 * The diagnosis chooses among them. */
#include "agent/steps/turns.h"

#include "agent/core/safe_point.h"
#include "agent/steps/clocks.h"

/* Each clock costs samples, so only a few are handed out at a time. */
enum { MOST_LOOPS = 1 << 14, VISITS_TO_COUNT = 3, FIRST_CLOCKS = 24, CLOCKS_PER_DOUBLING = 4 };

struct loop {
    uint32_t location;
    uint32_t visits;
    uint32_t clock;
};

static struct loop loops[MOST_LOOPS];
static size_t loop_count;
static uint32_t clock_count;

struct loop *turns_loop(uint64_t identity, struct clock clock, bool suspends) {
    (void)identity, (void)suspends;
    if (loop_count == MOST_LOOPS) return NULL;
    loops[loop_count].location = clock.location;
    return &loops[loop_count++];
}

uint32_t turns_clock(const struct loop *loop) { return RELAXED_GET(loop->clock); }

static bool may_add_clock(void) {
    size_t doublings = (size_t)(64 - __builtin_clzll(RELAXED_GET(recording.work) / MIB + 1));
    return RELAXED_GET(clock_count) < FIRST_CLOCKS + CLOCKS_PER_DOUBLING * doublings;
}

static void add_clock(void *argument) {
    struct loop *loop = argument;
    uint32_t clock = loop->clock ? 0 : clocks_add((struct clock){.location = loop->location, .kind = CLOCK_LOOP});
    if (!clock) return;
    clocks_set_count(clock, RELAXED_GET(loop->visits) - 1);
    RELAXED_SET(loop->clock, clock);
    RELAXED_SET(clock_count, clock + 1);
}

bool turns_observe(struct stack *stack, size_t size, bool pooled) {
    (void)size, (void)pooled;
    struct loop *loop = stack->loop_count && !clocks_are_explicit() ? stack->loops[0].loop : NULL;
    if (loop && !RELAXED_GET(loop->clock) && RELAXED_ADD(loop->visits, 1) >= VISITS_TO_COUNT && may_add_clock())
        agent_locked(add_clock, loop);
    if (loop && RELAXED_GET(loop->clock)) clocks_tick(turns_clock(loop), 1);
    /* In a realloc the ledger has neither the old block nor the new. */
    if (!this_thread.resizing) safe_point_serve();
    return false;
}

bool turns_have_settled_for_objects(const struct stack *stack) { return (void)stack, false; }

void turns_see_no_frame(void) {}
