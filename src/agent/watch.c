#include "agent/clocks.h"

#include "agent/native_stacks.h"
#include "agent/pooled.h"
#include "agent/safe_point.h"
#include "agent/watch.h"
#include "trend/suspects.h"

/* A job of ten steps must be judged, so the first snapshot comes before then, and native stacks before that. */
enum { FIRST_CHECK = 6, FIRST_SNAPSHOT = 8, EVERY_SAMPLE_UNTIL = 32, STEPS_OF_EVIDENCE = 3 };
/* The window on small objects stays open for at least this long, and while they grow by this much a step or in all.
 * It waits longer in a loop that has another around it, which may yet turn out to be the main one. */
enum {
    WINDOW_STEPS = 48,
    WINDOW_EVENTS = 100000,
    INNER_WINDOW_EVENTS = 4000000,
    WINDOW_RATE = 4096,
    WINDOW_TOTAL = 16 << 20
};

static struct {
    uint32_t clock; /* the one being followed */
    uint32_t checks;
    uint64_t window_changed; /* at which of its steps */
    struct {
        uint64_t step;
        int64_t live;
        double rate;
    } snapshot;
} watch;

void watch_restart(void) { memset(&watch, 0, sizeof(watch)); }

/* Just after a collection, too few dead cycles are left to be seen. This is the rate of what a snapshot would show. */
static double visible_rate(const struct suspects *suspects) {
    double rate = 0;
    vec_each(const struct suspect, suspect, &suspects->list) {
        if (suspect->gained >= STEPS_OF_EVIDENCE * suspect->rate) rate += suspect->rate;
    }
    return rate;
}

static bool snapshot_is_due(double rate, uint64_t step, int64_t live) {
    if (step < FIRST_SNAPSHOT || rate < SMALLEST_RATE) return false;
    if (step >= 3 * watch.snapshot.step) return true;
    if (rate > 2 * watch.snapshot.rate + WINDOW_RATE) return true;
    return step >= watch.snapshot.step + FIRST_SNAPSHOT && live * 2 > watch.snapshot.live * 3;
}

static bool is_worth_the_window(double rate, uint64_t step) {
    return rate >= WINDOW_RATE || (rate >= SMALLEST_RATE && rate * (double)step >= WINDOW_TOTAL);
}

static void steer_window(const struct suspects *suspects, uint64_t step) {
    if (pooled_window_is_open()) {
        uint64_t events = agent.timeline.clocks.items[watch.clock].outer ? INNER_WINDOW_EVENTS : WINDOW_EVENTS;
        bool seen_enough = step >= watch.window_changed + WINDOW_STEPS && pooled_events() >= events;
        if (!seen_enough || is_worth_the_window(suspects->pooled_rate, step)) return;
        safe_point_request(WANT_WINDOW_CLOSED);
    } else {
        bool rested = step >= 2 * watch.window_changed;
        if (watch.window_changed && !(rested && is_worth_the_window(suspects->arena_rate, step))) return;
        safe_point_request(WANT_WINDOW_OPEN);
        clocks_look_closer();
    }
    watch.window_changed = step;
}

static void check(const struct stretch *stretch, uint64_t step, int64_t live) {
    struct suspects suspects;
    suspects_find(&agent.timeline, stretch, &suspects);
    steer_window(&suspects, step);
    if (suspects.rate >= SMALLEST_RATE) {
        vec_each(const struct suspect, suspect, &suspects.list) native_stacks_want(suspect->site);
        if (snapshot_is_due(visible_rate(&suspects), step, live)) {
            watch.snapshot.step = step;
            watch.snapshot.live = live;
            watch.snapshot.rate = visible_rate(&suspects);
            safe_point_request(WANT_SNAPSHOT);
        }
    }
    suspects_free(&suspects);
}

void watch_after_sample(uint32_t clock, uint64_t count, int64_t live) {
    if (count < FIRST_CHECK) return;
    struct stretches stretches;
    stretches_choose(&agent.timeline, FIRST_CHECK, &stretches);
    if (!stretches.count || stretches.items[stretches.count - 1].clock != clock) return;
    if (clock != watch.clock) {
        watch_restart();
        watch.clock = clock;
    }
    watch.checks++;
    if (watch.checks > EVERY_SAMPLE_UNTIL && watch.checks % 3) return;
    safe_point_request(WANT_LOOK_AROUND);
    check(&stretches.items[stretches.count - 1], count, live);
}
