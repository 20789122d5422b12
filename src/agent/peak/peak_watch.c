#include "agent/peak/peak_watch.h"

#include <sys/param.h>

#include "agent/contract.h"
#include "agent/core/identity.h"
#include "agent/ledger/high_water.h"
#include "agent/ledger/ledger.h"
#include "agent/ledger/lifetimes.h"
#include "agent/snapshot/urgent_snapshots.h"
#include "agent/stacks/stacks.h"
#include "agent/steps/stop_at.h"
#include "agent/steps/turns.h"
#include "record/facts.h"

/* A peak that may never come again gets a snapshot on the way up, at each rise by the first share. One that comes round
 * gets another, since a first step is not like the rest, and then one if it is higher by the second. A job that keeps
 * growing would have one at every step. */
enum { SHARE_OF_CLIMB = 8, SHARE_OF_RETURN = 100, MOST_RETURNS = 48 };

static bool is_in_backward(const struct stack *stack) {
    return this_thread.serves_backward || (stack && (stack->calls_engine || stack->under_engine));
}

static bool calls_for_snapshot(uint8_t device, int64_t level) {
    struct peak_watch *watch = &recording.peak_watch.of_device[device];
    if (!watch->shown && agent.forked && device == SPACE_HOST)
        *watch = (struct peak_watch){level, .has_returned = true};
    int64_t crest = recording.high_water.of_device[device].last_crest;
    int64_t margin = watch->shown / SHARE_OF_RETURN;
    int64_t higher = watch->has_returned ? watch->shown + margin : watch->shown - margin / 2;
    if (crest > higher && recording.samples != watch->samples) watch->expected = crest;
    bool returns = watch->expected > higher && level >= watch->expected - margin / 4 &&
                   recording.peak_watch.returns < MOST_RETURNS;
    if (!returns && level < watch->shown + MAX(watch->shown / SHARE_OF_CLIMB, (int64_t)MIB)) return false;
    recording.peak_watch.returns += returns;
    *watch = (struct peak_watch){watch->shown, .samples = recording.samples, .has_returned = returns};
    return true;
}

struct event {
    uintptr_t address;
    struct live_block entry;
    uint8_t flags;
    int64_t level; /* the answer: that at which a snapshot is due, or 0 */
};

static void begin_life(void *argument) {
    struct event *event = argument;
    if (identity_is(ROLE_LOADER) || identity_is(ROLE_HELPER)) return;
    const struct stack *stack = this_thread.stack;
    uint32_t site = event->entry.site;
    uint8_t device = high_water_device(site);
    int64_t level = MAX(high_water_level(device), (int64_t)event->entry.size);
    uint32_t clock = stack && stack->loop_count ? turns_clock(stack->loops[stack->loop_count - 1].loop) : 0;
    struct lifetime life = {event->entry.size, (uint64_t)level, .site = site,
                            .turn = (uint32_t)RELAXED_GET(recording.counters[clock].count), .flags = event->flags};
    if (lifetimes_begin(event->address, life) && site >= SITE_FIRST_STACK && calls_for_snapshot(device, level))
        event->level = level;
}

static void end_life(void *argument) {
    const struct event *event = argument;
    lifetimes_end(event->address, event->flags);
}

static void note_snapshot(void *argument) {
    const struct event *event = argument;
    recording.peak_watch.of_device[high_water_device(event->entry.site)].shown = event->level;
    recording_flush();
}

static void trace_block(const void *block, struct live_block entry, bool is_freed) {
    struct event event = {(uintptr_t)block, entry, .level = 0};
    /* The thread's stack is that of its latest allocation, and backward may have returned since. */
    if (is_in_backward(this_thread.stack) && is_in_backward(stacks_current(SIZE_MAX)))
        event.flags = is_freed ? FREED_IN_BACKWARD : BORN_IN_BACKWARD;
    agent_locked(is_freed ? end_life : begin_life, &event);
    if (event.level && urgent_snapshots_at_peak(high_water_device(entry.site))) agent_locked(note_snapshot, &event);
}

static void see_block(const void *block, struct live_block entry, bool is_freed) {
    bool entered = agent_enter();
    if (RELAXED_GET(agent.explains_peak)) trace_block(block, entry, is_freed);
    if (RELAXED_GET(stop_at_bytes))
        stop_at_check(false, is_freed || high_water_device(entry.site) != SPACE_HOST ? 0 : entry.size);
    if (entered) agent_leave();
}

void peak_watch_explain(bool on) {
    RELAXED_SET(agent.explains_peak, on);
    ledger_observe(on || RELAXED_GET(stop_at_bytes) ? see_block : NULL);
    if (on) recording_set_fact(FACT_USES, "the process did not import PyTorch");
}

void peak_watch_start(void) {
    stop_at_start(urgent_snapshots_at_ceiling);
    peak_watch_explain(getenv(PEAK_VARIABLE) != NULL);
}

static void note_use(void *argument) {
    const struct event *event = argument;
    lifetimes_use(event->address, event->entry.site, event->flags);
}

void peak_watch_see_use(uintptr_t data, uint8_t flags) {
    if (!RELAXED_GET(agent.explains_peak) || !agent_enter_if_on()) return;
    if (shadow_get(data).size >= SMALLEST_TRACED) {
        const struct stack *stack = stacks_current(SIZE_MAX);
        if (is_in_backward(stack)) flags |= USED_IN_BACKWARD;
        agent_locked_briefly(note_use, &(struct event){data, {.site = stack->site}, flags, 0});
    }
    agent_leave();
}
