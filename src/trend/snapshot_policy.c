#include "trend/snapshot_policy.h"

#include <sys/param.h>

/* After so many samples of a stretch, only every few are looked at. */
enum { EVERY_SAMPLE_UNTIL = 32, SAMPLES_PER_LOOK = 3 };
/* The window on small objects stays open for at least this long, and while they grow by this much a step or in all. */
enum { WINDOW_STEPS = 48, WINDOW_EVENTS = 100000, WINDOW_RATE = 4096, WINDOW_TOTAL = 16 << 20 };
/* It waits longer in a loop that has another around it, which may yet turn out to be the main one. */
enum { INNER_WINDOW_EVENTS = 4000000 };
/* So many objects cost the job a few seconds. Fewer steps then do, and none for a loop whose inner one was watched. */
enum { COSTLY_EVENTS = 64000000, COSTLY_STEPS = 12 };

struct review {
    const struct timeline *timeline;
    struct stretch_watch *watch;
    struct window window;
    uint64_t step;
    int64_t live;
    struct decision *decision;
};

/* Just after a collection, too few dead cycles are left to be seen. This is the rate of what a snapshot would show. */
static double visible_rate(const struct suspects *suspects) {
    double rate = 0;
    vec_each(const struct suspect, suspect, &suspects->list) {
        if (suspect->gained >= STEPS_TO_RECUR * suspect->rate) rate += suspect->rate;
    }
    return suspects->pooled_rate < FREE_LIST_RATE ? rate - suspects->pooled_rate : rate;
}

/* A leak that strikes once an epoch needs a snapshot with several of its strikes in it. */
static bool snapshot_is_due(const struct review *review, double rate, uint32_t rises) {
    const __typeof__(review->watch->snapshot) *last = &review->watch->snapshot;
    if (review->step < STEPS_TO_SNAPSHOT || rate < SMALLEST_RATE) return false;
    if (review->step >= 3 * last->step) return true;
    if (rises > last->rises && last->rises <= STEPS_TO_RECUR && rate >= WINDOW_RATE) return true;
    if (rate > 2 * last->rate + WINDOW_RATE) return true;
    return review->step >= last->step + STEPS_TO_SNAPSHOT && review->live * 2 > last->live * 3;
}

static bool is_worth_the_window(double rate, uint64_t step) {
    return rate >= WINDOW_RATE || (rate >= SMALLEST_RATE && rate * (double)step >= WINDOW_TOTAL);
}

static bool has_seen_enough(const struct review *review) {
    uint64_t steps = review->step - MIN(review->step, review->watch->window_changed);
    if (review->window.objects >= COSTLY_EVENTS) return steps >= COSTLY_STEPS;
    uint64_t objects = review->timeline->clocks.items[review->watch->clock].outer ? INNER_WINDOW_EVENTS : WINDOW_EVENTS;
    return steps >= WINDOW_STEPS && review->window.objects >= objects;
}

/* A few large blocks may be all that shows of a leak, until its small objects have filled the arenas' free room. */
static void steer_window(const struct review *review, const struct suspects *suspects) {
    struct stretch_watch *watch = review->watch;
    uint64_t step = review->step;
    bool hides_more = suspects->rate >= FREE_LIST_RATE && suspects->rate < NOTABLE_RATE;
    bool has_rested = step >= 2 * watch->window_changed;
    bool arenas_grow = is_worth_the_window(suspects->arena_rate, step);
    if (review->window.is_open) {
        if (!has_seen_enough(review) || is_worth_the_window(suspects->pooled_rate, step)) return;
        if (hides_more && step < watch->window_changed + WINDOW_STEPS) return;
        /* What fills the arenas may strike only now and then. */
        if (arenas_grow && !has_rested) return;
    } else if (watch->window_changed && !(hides_more && !watch->looked_again) && !(arenas_grow && has_rested)) {
        return;
    }
    watch->looked_again |= hides_more;
    watch->window_changed = step;
    review->decision->window_is_open = review->decision->looks_closer = !review->window.is_open;
}

static void look(const struct review *review, const struct stretch *stretch) {
    struct suspects *suspects = &review->decision->suspects;
    review->decision->has_looked = true;
    suspects_find(review->timeline, stretch, suspects);
    steer_window(review, suspects);
    if (suspects->rate < SMALLEST_RATE) return;
    double rate = visible_rate(suspects);
    uint32_t rises = suspects_largest(suspects)->rises;
    if (!snapshot_is_due(review, rate, rises)) return;
    review->watch->snapshot = (__typeof__(review->watch->snapshot)){review->step, review->live, rate, rises};
    review->decision->takes_snapshot = true;
}

static bool lies_within(const struct timeline *timeline, uint32_t inner, uint32_t outer) {
    while (inner && inner != outer) inner = timeline->clocks.items[inner].outer;
    return inner != 0;
}

/* Two loops may take turns as the main one, such as one that starts threads and the one in each thread. To begin afresh
 * at each change would keep the samples dense, and every look at them dearer than the last. */
static void follow(struct snapshot_policy *policy, struct stretch_watch next) {
    if (next.is_main && policy->watch.is_main) vec_push(&policy->set_aside, policy->watch);
    policy->watch = next;
    vec_each(struct stretch_watch, earlier, &policy->set_aside) {
        if (!next.is_main || earlier->clock != next.clock) continue;
        policy->watch = *earlier;
        *earlier = vec_pop(&policy->set_aside);
        return;
    }
}

static uint64_t count_at(const struct timeline *timeline, const struct sample *sample) {
    uint32_t tick = sample->ticks_end;
    while (tick > 0 && timeline->ticks.items[tick - 1].clock != sample->clock) tick--;
    return tick > 0 ? timeline->ticks.items[tick - 1].count : 0;
}

/* Counts those from `first` on that are late enough to be reviewed, of this clock or of any. `step` is the last's. */
static uint32_t count_samples(const struct timeline *timeline, size_t first, uint32_t clock, uint64_t *step) {
    uint32_t found = 0;
    for (size_t i = first; i < timeline->samples.count; i++) {
        const struct sample *sample = &timeline->samples.items[i];
        uint64_t count = sample->clock && (!clock || sample->clock == clock) ? count_at(timeline, sample) : 0;
        if (count < FIRST_REVIEW) continue;
        *step = count;
        found++;
    }
    return found;
}

static void review_latest_stretch(struct snapshot_policy *policy, struct review *review, size_t first) {
    struct stretches stretches;
    stretches_choose(review->timeline, FIRST_REVIEW, &stretches);
    if (!stretches.count) return;
    const struct stretch *stretch = &stretches.items[stretches.count - 1];
    uint32_t samples = count_samples(review->timeline, first, stretch->clock, &review->step);
    if (!samples) return;
    if (stretch->clock != policy->watch.clock) {
        bool inner_was_watched =
            !review->window.is_open && lies_within(review->timeline, policy->watch.clock, stretch->clock);
        follow(policy, (struct stretch_watch){.clock = stretch->clock,
                                              .is_main = stretches.count == 1,
                                              .inner_was_watched = inner_was_watched});
    }
    uint32_t before = policy->watch.samples;
    policy->watch.samples += samples;
    if (before < EVERY_SAMPLE_UNTIL || policy->watch.samples / SAMPLES_PER_LOOK > before / SAMPLES_PER_LOOK)
        look(review, stretch);
}

void snapshot_policy_review(struct snapshot_policy *policy, const struct timeline *timeline, struct window window,
                            int64_t live, struct decision *out) {
    *out = (struct decision){.window_is_open = window.is_open};
    size_t first = policy->reviewed;
    if (first == timeline->samples.count) return;
    policy->reviewed = timeline->samples.count;
    /* A child may inherit a closed window, and to open it later would start the count of its steps again. */
    if (!policy->watch.clock && !policy->has_begun && vec_last(&timeline->samples)->work >= WORK_OF_A_FORK)
        policy->has_begun = out->window_is_open = true;
    /* One turn of an outer loop may take hours. */
    if (policy->watch.inner_was_watched && window.is_open && window.objects >= COSTLY_EVENTS)
        policy->watch.inner_was_watched = out->window_is_open = false;
    struct review review = {timeline, &policy->watch, window, 0, live, out};
    if (count_samples(timeline, first, 0, &review.step)) review_latest_stretch(policy, &review, first);
}

void snapshot_policy_free(struct snapshot_policy *policy) { vec_free(&policy->set_aside); }
