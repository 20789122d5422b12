#include "agent/steps/clocks.h"

#include <fcntl.h>

#include "agent/core/identity.h"
#include "agent/stacks/backtraces.h"
#include "agent/alloc/pymalloc.h"
#include "agent/core/safe_point.h"
#include "agent/snapshot/snapshot_policy.h"
#include "base/file.h"
#include "base/text.h"
#include "record/broker.h"
#include "record/facts.h"
#include "trend/suspects.h"

/* A job of ten steps must be judged, so the first snapshot comes before then, and native stacks before that. */
enum { FIRST_CHECK = 6, EVERY_SAMPLE_UNTIL = 32, STEPS_OF_EVIDENCE = 3 };
/* The window on small objects stays open for at least this long, and while they grow by this much a step or in all. */
enum { WINDOW_STEPS = 48, WINDOW_EVENTS = 100000, WINDOW_RATE = 4096, WINDOW_TOTAL = 16 << 20 };
/* It waits longer in a loop that has another around it, which may yet turn out to be the main one. */
enum { INNER_WINDOW_EVENTS = 4000000 };
/* So many objects cost the job a few seconds. Fewer steps then do, and none for a loop whose inner one was watched. */
enum { COSTLY_EVENTS = 64000000, COSTLY_STEPS = 12 };

enum { FREE_LIST_RATE = 1024 };
enum { WORKERS_PER_CLAIM = 8, NOTABLE_RATE = 16 * 1024, LONG_LIFE = 1000 };

/* How far the watch of one stretch has come. */
static struct watch {
    uint32_t clock;
    bool is_main; /* it follows no other */
    uint32_t checks;
    uint32_t claimed;
    uint64_t window_changed; /* at which of its steps */
    bool has_begun;
    bool inner_was_watched;
    bool looked_again; /* for the small objects that go with a suspect */
    struct {
        uint64_t step;
        int64_t live;
        double rate;
        uint32_t rises;
    } snapshot;
} watch;

static VEC(struct watch) set_aside;

static uint32_t followed; /* which clock */

void snapshot_policy_restart(void) {
    RELAXED_SET(followed, 0);
    memset(&watch, 0, sizeof(watch));
    set_aside.count = 0;
}

/* Just after a collection, too few dead cycles are left to be seen. This is the rate of what a snapshot would show. */
static double visible_rate(const struct suspects *suspects) {
    double rate = 0;
    vec_each(const struct suspect, suspect, &suspects->list) {
        if (suspect->gained >= STEPS_OF_EVIDENCE * suspect->rate) rate += suspect->rate;
    }
    /* Python's free lists fill by a few small objects a step. */
    return suspects->pooled_rate < FREE_LIST_RATE ? rate - suspects->pooled_rate : rate;
}

/* A leak that strikes once an epoch needs a snapshot with several of its strikes in it. */
static bool snapshot_is_due(double rate, uint32_t rises, uint64_t step, int64_t live) {
    if (step < STEPS_TO_SNAPSHOT || rate < SMALLEST_RATE) return false;
    if (step >= 3 * watch.snapshot.step) return true;
    if (rises > watch.snapshot.rises && watch.snapshot.rises <= STEPS_OF_EVIDENCE && rate >= WINDOW_RATE) return true;
    if (rate > 2 * watch.snapshot.rate + WINDOW_RATE) return true;
    return step >= watch.snapshot.step + STEPS_TO_SNAPSHOT && live * 2 > watch.snapshot.live * 3;
}

static bool is_worth_the_window(double rate, uint64_t step) {
    return rate >= WINDOW_RATE || (rate >= SMALLEST_RATE && rate * (double)step >= WINDOW_TOTAL);
}

static bool has_seen_enough(uint64_t step) {
    if (pymalloc_events() >= COSTLY_EVENTS) return step >= watch.window_changed + COSTLY_STEPS;
    uint64_t events = agent.timeline.clocks.items[followed].outer ? INNER_WINDOW_EVENTS : WINDOW_EVENTS;
    return step >= watch.window_changed + WINDOW_STEPS && pymalloc_events() >= events;
}

/* A few large blocks may be all that shows of a leak, until its small objects have filled the arenas' free room. */
static void steer_window(const struct suspects *suspects, uint64_t step) {
    bool hides_more = suspects->rate >= FREE_LIST_RATE && suspects->rate < NOTABLE_RATE;
    bool has_rested = step >= 2 * watch.window_changed;
    bool arenas_grow = is_worth_the_window(suspects->arena_rate, step);
    if (pymalloc_window_is_open()) {
        if (!has_seen_enough(step) || is_worth_the_window(suspects->pooled_rate, step)) return;
        if (hides_more && step < watch.window_changed + WINDOW_STEPS) return;
        /* What fills the arenas may strike only now and then. */
        if (arenas_grow && !has_rested) return;
        watch.looked_again |= hides_more;
        safe_point_request(WANT_WINDOW_CLOSED);
    } else {
        bool is_wanted = (hides_more && !watch.looked_again) || (arenas_grow && has_rested);
        if (watch.window_changed && !is_wanted) return;
        watch.looked_again |= hides_more;
        safe_point_request(WANT_WINDOW_OPEN);
        clocks_look_closer();
    }
    watch.window_changed = step;
}

/* A job may start thousands of workers that all grow alike. The first few to claim a set of sites look at it. */
static bool has_turn(const struct suspects *suspects) {
    if (!identity_is(ROLE_LOADER) && !identity_is(ROLE_CHILD)) return true;
    double largest = suspects_largest(suspects)->rate;
    bool matters = largest >= NOTABLE_RATE;
    uint32_t key = 0;
    vec_each(const struct suspect, suspect, &suspects->list) {
        if (suspect->rate >= (matters ? NOTABLE_RATE : largest))
            key += timeline_site_key(&agent.timeline, suspect->site);
    }
    for (int place = 0; place < (matters ? WORKERS_PER_CLAIM : 1) && watch.claimed != key; place++) {
        char path[PATH_MAX];
        TEXT_SET(path, "%s/%08x.%s.%d" CLAIM_SUFFIX, agent.folder, key,
                 text_after_last(timeline_fact(&agent.timeline, FACT_RANK), '/'), place);
        int descriptor = broker_open(path, O_WRONLY | O_CREAT | O_EXCL);
        if (descriptor >= 0 || errno != EEXIST) watch.claimed = key;
        if (descriptor >= 0) file_close(descriptor);
    }
    /* One that has lived much longer than a short worker may have more to show. */
    return watch.claimed == key || watch.snapshot.step >= LONG_LIFE;
}

static void check(const struct stretch *stretch, uint64_t step, int64_t live) {
    struct suspects suspects;
    suspects_find(&agent.timeline, stretch, &suspects);
    steer_window(&suspects, step);
    if (suspects.rate >= SMALLEST_RATE) {
        vec_each(const struct suspect, suspect, &suspects.list) backtraces_want(suspect->site);
        if (snapshot_is_due(visible_rate(&suspects), suspects_largest(&suspects)->rises, step, live)) {
            watch.snapshot.rises = suspects_largest(&suspects)->rises;
            watch.snapshot.step = step;
            watch.snapshot.live = live;
            watch.snapshot.rate = visible_rate(&suspects);
            if (has_turn(&suspects)) safe_point_request(WANT_SNAPSHOT);
        }
    }
    suspects_free(&suspects);
}

uint32_t snapshot_policy_followed_clock(void) { return RELAXED_GET(followed); }

bool snapshot_policy_is_step(uint32_t clock) {
    uint32_t step = snapshot_policy_followed_clock();
    return step ? clock == step : clock == CLOCK_EXPLICIT || clock == CLOCK_OPTIMIZER;
}

static bool lies_within(uint32_t inner, uint32_t outer) {
    while (inner && inner != outer) inner = agent.timeline.clocks.items[inner].outer;
    return inner != 0;
}

/* A child may inherit a closed window, and opening it later would start the count of its steps again. Python takes
 * requests only once it has mended its locks after the fork, which takes far less work than this. */
static void open_first_window(void) {
    enum { WORK_OF_A_FORK = 8192 };
    if (followed || watch.has_begun || RELAXED_GET(agent.work) < WORK_OF_A_FORK) return;
    watch.has_begun = true;
    if (!pymalloc_window_is_open() && !identity_is(ROLE_HELPER)) safe_point_request(WANT_WINDOW_OPEN);
}

/* Two loops may take turns as the main one, such as one that starts threads and the one in each thread. To begin afresh
 * at each change would keep the samples dense, and every look at them dearer than the last. */
static void follow(uint32_t clock, bool is_main) {
    struct watch next = {.clock = clock, .is_main = is_main};
    next.inner_was_watched = !pymalloc_window_is_open() && lies_within(followed, clock);
    if (is_main && watch.is_main) vec_push(&set_aside, watch);
    for (size_t i = 0; is_main && i < set_aside.count; i++) {
        if (set_aside.items[i].clock != clock) continue;
        next = set_aside.items[i];
        set_aside.items[i] = *vec_last(&set_aside);
        set_aside.count--;
        break;
    }
    watch = next;
    RELAXED_SET(followed, clock);
}

void snapshot_policy_after_sample(uint32_t clock, uint64_t count, int64_t live) {
    open_first_window();
    if (identity_is(ROLE_HELPER) && pymalloc_window_is_open()) safe_point_request(WANT_WINDOW_CLOSED);
    /* One turn of an outer loop may take hours. */
    if (watch.inner_was_watched && pymalloc_window_is_open() && pymalloc_events() >= COSTLY_EVENTS) {
        watch.inner_was_watched = false;
        safe_point_request(WANT_WINDOW_CLOSED);
    }
    if (count < FIRST_CHECK || identity_is(ROLE_HELPER)) return;
    struct stretches stretches;
    stretches_choose(&agent.timeline, FIRST_CHECK, &stretches);
    if (!stretches.count || stretches.items[stretches.count - 1].clock != clock) return;
    if (clock != followed) follow(clock, stretches.count == 1);
    watch.checks++;
    if (watch.checks > EVERY_SAMPLE_UNTIL && watch.checks % 3) return;
    safe_point_request(WANT_GAUGES);
    check(&stretches.items[stretches.count - 1], count, live);
}
