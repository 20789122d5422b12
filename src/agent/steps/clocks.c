#include "agent/steps/clocks.h"

#include <sys/param.h>

#include "agent/core/forked_children.h"
#include "agent/core/safe_point.h"
#include "agent/ledger/deaths.h"
#include "agent/ledger/high_water.h"
#include "agent/ledger/ledger.h"
#include "agent/ledger/reserves.h"
#include "agent/steps/scopes.h"
#include "agent/steps/stop_at.h"

/* The gap between samples is this share of the ticks so far, so a run that doubles in length adds about a dozen. */
enum { THINNING = 16, DENSE_TICKS = 128, NEW_PEAK = 256 << 10, SHARP_GROWTH = 32 << 20 };

/* In seconds. It keeps the record of a long job recent enough for a dashboard, or for a kill. */
enum { LONGEST_SILENCE = 60 };

uint32_t clocks_add(struct clock clock) {
    static uint8_t depths[MOST_CLOCKS];
    size_t depth = 1 + (size_t)MAX(depths[clock.outer], depths[clock.replaces]);
    /* Loops that keep starting again must leave room for new ones. */
    size_t share = clock.replaces ? 2 : 1;
    if (agent.timeline.clocks.count >= MOST_CLOCKS / share || depth > DEEPEST_CLOCK / share) return 0;
    depths[agent.timeline.clocks.count] = (uint8_t)depth;
    vec_push(&agent.timeline.clocks, clock);
    return (uint32_t)agent.timeline.clocks.count - 1;
}

void clocks_set_count(uint32_t clock, uint64_t count) {
    RELAXED_SET(recording.counters[clock].count, count);
    RELAXED_SET(recording.counters[clock].work, RELAXED_GET(recording.work));
}

void clocks_look_closer(void) {
    for (size_t clock = 0; clock < agent.timeline.clocks.count; clock++) {
        uint64_t count = RELAXED_GET(recording.counters[clock].count);
        RELAXED_SET(recording.counters[clock].dense_since, count);
        RELAXED_SET(recording.counters[clock].next_sample, count);
    }
}

/* In a forked child, Python takes requests only once it has mended its locks, which comes before either of these. */
static void request_review(uint64_t count) {
    if (count >= FIRST_REVIEW || RELAXED_GET(recording.work) >= WORK_OF_A_FORK) safe_point_request(WANT_REVIEW);
}

void clocks_take_sample(uint32_t sampled, enum ending ending) {
    ledger_add_work();
    int64_t live = ledger_add_changes();
    for (uint32_t clock = 0; clock < agent.timeline.clocks.count; clock++) {
        struct counter *counter = &recording.counters[clock];
        uint64_t count = RELAXED_GET(counter->count);
        if (count != counter->written)
            vec_push(&agent.timeline.ticks,
                     (struct tick){clock, count, RELAXED_GET(counter->work), RELAXED_GET(counter->effort)});
        counter->written = count;
    }
    timeline_add_sample(&agent.timeline, (struct sample){.clock = sampled,
                                                         .milliseconds = recording_milliseconds(),
                                                         .work = RELAXED_GET(recording.work),
                                                         .ending = (uint8_t)ending,
                                                         .backward = RELAXED_GET(recording.backward),
                                                         .own_work = RELAXED_GET(recording.own_work)});
    deaths_add_rows();
    high_water_add_rows();
    RELAXED_SET(recording.samples, (uint32_t)agent.timeline.samples.count);
    forked_children_add_rows();
    if (reserves_add_rows() && sampled) safe_point_request(WANT_RESERVES);
    scopes_add_rows();
    recording_flush();
    if (live > recording.live_when_dense + MAX(recording.live_when_dense / 2, (int64_t)SHARP_GROWTH)) {
        recording.live_when_dense = live;
        clocks_look_closer();
    }
    /* To check all of it at every sample would take quadratic time. */
    assert(__builtin_popcountl(agent.timeline.samples.count) > 2 || timeline_is_consistent(&agent.timeline));
    if (sampled) request_review(recording.counters[sampled].written);
}

/* Whether this run of it is many times as long as the others, or the loop around it has ceased to be counted. */
static bool outruns(struct counter *counter, uint64_t outer_turn) {
    uint64_t count = RELAXED_GET(counter->count);
    if (counter->outer_turn != outer_turn) counter->at_outer_turn = count;
    counter->outer_turn = outer_turn;
    return (count - counter->at_outer_turn) * outer_turn > 4 * counter->at_outer_turn;
}

/* A slight loop inside one that has already turned many times is a detail of that one, and is counted but not sampled.
 */
static bool is_passed_over(uint32_t clock, uint64_t work_of_turn) {
    const struct clock *clocks = agent.timeline.clocks.items;
    uint64_t count = RELAXED_GET(recording.counters[clock].count);
    for (uint32_t outer = clocks[clock].outer; outer; outer = clocks[outer].outer) {
        uint64_t turns = RELAXED_GET(recording.counters[outer].count);
        if (turns <= 2 * THINNING || count <= 2 * turns) continue;
        bool is_step = work_of_turn >= WORK_OF_A_STEP && count >= STEPS_TO_JUDGE * turns;
        return !outruns(&recording.counters[clock], turns) && !is_step;
    }
    return false;
}

struct event {
    uint32_t clock;
    enum ending ending;
    uint64_t work_of_turn;
};

static void sample_if_due(void *argument) {
    const struct event *event = argument;
    uint32_t clock = event->clock;
    struct counter *counter = &recording.counters[clock];
    uint64_t count = RELAXED_GET(counter->count);
    if (count < RELAXED_GET(counter->next_sample)) return;
    bool outermost = clock != CLOCK_SECONDS && !agent.timeline.clocks.items[clock].outer;
    uint64_t dense_since = RELAXED_GET(counter->dense_since);
    uint64_t gap = MAX((count - MIN(count, dense_since)) / THINNING, (uint64_t)1);
    if (outermost && count < DENSE_TICKS) gap = 1;
    RELAXED_SET(counter->next_sample, count + (clock == CLOCK_SECONDS ? MIN(gap, (uint64_t)LONGEST_SILENCE) : gap));
    if (!is_passed_over(clock, event->work_of_turn)) clocks_take_sample(clock, ENDING_NONE);
}

static void sample_end(void *argument) {
    const struct event *event = argument;
    if (!is_passed_over(event->clock, event->work_of_turn)) clocks_take_sample(event->clock, event->ending);
}

/* The ends of a loop that runs again and again are thinned too. */
void clocks_see_end(uint32_t clock, enum ending ending) {
    struct counter *counter = &recording.counters[clock];
    uint64_t count = RELAXED_GET(counter->count);
    bool is_due = count >= MAX(RELAXED_GET(counter->at_end) + STEPS_TO_RECUR, RELAXED_GET(counter->next_end));
    RELAXED_SET(counter->at_end, count);
    if (!is_due) return;
    RELAXED_SET(counter->next_end, count + count / 4);
    agent_locked(sample_end, &(struct event){clock, ending, RELAXED_GET(recording.work) - RELAXED_GET(counter->work)});
}

/* `latest` is the count at the sign before. */
static void look_closer_if_news(struct counter *counter, uint64_t count, uint64_t latest) {
    if (count <= DENSE_TICKS || count * 4 <= latest * 5) return;
    RELAXED_SET(counter->dense_since, count);
    RELAXED_SET(counter->next_sample, count);
}

/* A leak that starts late in a long run would fall between two samples, but it shows as a first new peak in a while, or
 * if its blocks are small as a calm site that stirs. */
static void watch_for_late_leak(struct counter *counter, uint64_t count) {
    int64_t live = ledger_large_bytes();
    if (live >= RELAXED_GET(counter->peak) + NEW_PEAK) {
        look_closer_if_news(counter, count, RELAXED_GET(counter->peak_count));
        RELAXED_SET(counter->peak, live);
        RELAXED_SET(counter->peak_count, count);
    }
    if (RELAXED_GET(counter->stirs) == RELAXED_GET(recording.stirs)) return;
    look_closer_if_news(counter, count, RELAXED_GET(counter->stir_count));
    RELAXED_SET(counter->stirs, RELAXED_GET(recording.stirs));
    RELAXED_SET(counter->stir_count, count);
}

/* As far as is known yet. */
static bool is_step(uint32_t clock) {
    uint32_t step = RELAXED_GET(recording.followed_clock);
    return step ? clock == step : clock == CLOCK_EXPLICIT || clock == CLOCK_OPTIMIZER;
}

static void advance(uint32_t clock, uint64_t count) {
    struct counter *counter = &recording.counters[clock];
    ledger_add_work();
    struct event event = {clock, ENDING_NONE, RELAXED_GET(recording.work) - RELAXED_GET(counter->work)};
    RELAXED_SET(counter->count, count);
    RELAXED_SET(counter->work, RELAXED_GET(recording.work));
    watch_for_late_leak(counter, count);
    if (RELAXED_GET(stop_at_bytes))
        stop_at_check(clock == CLOCK_SECONDS || count >= RELAXED_GET(counter->next_sample), 0);
    if (agent.contains && is_step(clock)) safe_point_request(WANT_CONTAINMENT);
    if (count >= RELAXED_GET(counter->next_sample)) agent_locked(sample_if_due, &event);
}

void clocks_tick(uint32_t clock, uint32_t ticks) {
    advance(clock, RELAXED_GET(recording.counters[clock].count) + ticks);
}

static void take_sample(void *unused) {
    (void)unused;
    clocks_take_sample(0, ENDING_NONE);
}

bool clocks_sample_now(void) { return agent_locked(take_sample, NULL); }

void clocks_mark_step(void) {
    if (agent.mode == MODE_JOB) clocks_tick(CLOCK_EXPLICIT, 1);
}

void clocks_count_seconds(void) {
    uint64_t seconds = recording_milliseconds() / 1000;
    if (seconds > RELAXED_GET(recording.counters[CLOCK_SECONDS].count)) advance(CLOCK_SECONDS, seconds);
}

bool clocks_are_explicit(void) { return RELAXED_GET(recording.counters[CLOCK_EXPLICIT].count) > 0; }
