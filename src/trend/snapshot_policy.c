#include "trend/snapshot_policy.h"

#include <sys/param.h>

/* After so many samples of a clock, only every few are looked at. */
enum { EVERY_STEP_UNTIL = 32, SAMPLES_PER_LOOK = 3 };
/* A look reads the whole timeline. In a job with thousands of loops, the others then wait for the job's own steps. */
enum { FREE_ROWS = 1 << 23, WORK_PER_ROW = 256 };
/* The window on small objects stays open for at least this long, and while they grow by this much a turn. A shorter
 * one misses leaks in the first dozens of steps: a loop that makes nothing else has no ticks once it is closed. */
enum { WINDOW_STEPS = 48, WINDOW_EVENTS = 100000, WINDOW_RATE = 768, WINDOW_GAIN = 8 << 10 };
/* So many objects cost the job a few seconds. It then stays open only for a leak of them. */
enum { COSTLY_EVENTS = 64000000 };
/* So many cost it a fraction of one. */
enum { PATIENT_EVENTS = COSTLY_EVENTS / 16 };

/* What an inner loop gains counts by the job's step too. A check has its window open anyway. */
static bool gains_objects(const struct snapshot_policy *policy, const struct suspects *suspects) {
    if (policy->is_check) return suspects->pooled_rate >= SMALLEST_RATE;
    double turns_per_step = MAX((double)suspects->stretch.turns / (double)MAX(policy->steps, 1U), 1);
    return suspects->pooled_rate >= MAX(WINDOW_RATE / turns_per_step, (double)SMALLEST_RATE);
}

/* One that has few strikes in it is soon bettered. Where new blocks may only replace old ones, it takes two. */
static bool is_outdated(const struct snapshot_policy *policy, const struct suspects *suspects,
                        const struct suspect *suspect) {
    struct sighting seen = policy->sightings.items[suspect->site];
    uint32_t last = *vec_last(&suspects->stretch.samples);
    bool is_short = suspects->stretch.turns < STEPS_TO_SNAPSHOT;
    if (is_short && policy->histories.timeline->samples.items[last].ending && seen.sample <= last &&
        policy->histories.timeline->samples.items[last].clock == suspects->stretch.clock)
        return true;
    double factor = suspect->strikes <= STEPS_TO_RECUR + (uint32_t)!is_short ? 1.3 : is_short ? 2 : 3;
    if (seen.times == 1 && (suspects->replaced_rate + suspects->replaced_pooled_rate) * REAL_SHARE > suspects->rate)
        factor = 1.2;
    return suspect->gained + suspect->collected >= factor * seen.bytes ||
           (suspect->is_aged && (!seen.aged_in || suspects->stretch.clock < seen.aged_in));
}

/* What holds a descriptor, or memory that no hook sees, may be a small object with no trend worth a look of its own. */
static bool needs_holder(const struct timeline *timeline, uint32_t pile, double gained) {
    const struct site *site = &timeline->sites.items[pile];
    if (site->resource == RESOURCE_UNTRACKED) return gained >= NOTEWORTHY_GAIN;
    return site->frame && resource_is_counted(site->resource) && gained * EARLY_PILE_SHARE >= SMALLEST_KEPT;
}

static bool has_due_pile(const struct snapshot_policy *policy, const struct suspects *suspects) {
    vec_each(const struct suspect, pile, &suspects->piles) {
        if (needs_holder(policy->histories.timeline, pile->site, pile->gained) && is_outdated(policy, suspects, pile))
            return true;
    }
    return false;
}

/* A loop has a lower number than those inside it. */
static void add_sighting(struct snapshot_policy *policy, uint32_t clock, const struct suspect *suspect) {
    struct sighting *seen = &policy->sightings.items[suspect->site];
    uint32_t aged_in = seen->aged_in ? MIN(seen->aged_in, clock) : clock;
    *seen = (struct sighting){suspect->gained + suspect->collected, seen->times + 1,
                              (uint32_t)policy->histories.timeline->samples.count, suspect->is_aged ? aged_in : 0};
}

/* Just after a collection, too few dead cycles are left to be seen. */
static bool is_due(const struct snapshot_policy *policy, const struct suspects *suspects, int64_t live) {
    const struct timeline *timeline = policy->histories.timeline;
    const struct stretch *stretch = &suspects->stretch;
    if (stretch->turns < STEPS_TO_SNAPSHOT &&
        (policy->is_check || suspects->gained + suspects->rate < SMALLEST_KEPT || stretch->constructs))
        return false;
    bool has_swollen = live * 2 > policy->live_at_snapshot * 3 && stretch->turns >= 2 * (uint64_t)STEPS_TO_SNAPSHOT;
    double rate = 0;
    vec_each(const struct suspect, suspect, &suspects->list) {
        if (timeline->sites.items[suspect->site].pooled && !gains_objects(policy, suspects) &&
            suspects->gained < SMALLEST_KEPT && suspect->collected <= 0)
            continue;
        if (suspect->collected > 0 && suspect->gained < STEPS_TO_RECUR * suspect->rate) continue;
        if (has_swollen || is_outdated(policy, suspects, suspect)) rate += suspect->rate;
    }
    return (rate >= SMALLEST_RATE || suspects->gained >= SMALLEST_KEPT) && rate * UNEXPLAINED_SHARE >= suspects->rate;
}

static void choose_snapshot(struct snapshot_policy *policy, uint32_t since, int64_t live, struct decision *out) {
    vec_each(const struct suspects, suspects, &out->trends) {
        if (!(suspects->list.count || suspects->piles.count) || *vec_last(&suspects->stretch.samples) < since) continue;
        if (((suspects->list.count && is_due(policy, suspects, live)) || has_due_pile(policy, suspects)) &&
            (!out->due || suspects->gained > out->due->gained))
            out->due = suspects;
    }
    if (!out->due) return;
    policy->live_at_snapshot = live;
    vec_each(const struct suspect, suspect, &out->due->list) add_sighting(policy, out->due->stretch.clock, suspect);
    vec_each(const struct suspect, pile, &out->due->piles) add_sighting(policy, out->due->stretch.clock, pile);
}

/* Arenas are large, and have room to hide a slow leak for long. What filled them may strike only now and then, so the
 * window lasts until the loop has doubled in length, and then rests for a while. `bytes` is 0 while it is open. */
static void follow_objects(struct clock_watch *watch, uint64_t turn, int64_t bytes) {
    uint64_t turns = turn - watch->recent.turn;
    bool grows = watch->recent.turn && bytes - watch->recent.bytes >= MAX(WINDOW_GAIN, WINDOW_RATE * (int64_t)turns);
    if (grows && turn >= watch->window_until * 3 / 2) watch->window_until = 2 * turn + STEPS_TO_RECUR;
    if (watch->recent.turn && bytes >= watch->recent.bytes && (grows || turns < MAX(WINDOW_STEPS, turn / 8))) return;
    struct pooled_bytes now = {bytes ? turn : 0, bytes};
    watch->earlier = bytes && watch->recent.turn ? watch->recent : now;
    watch->recent = now;
}

/* A loss curve needs a new arena too, now and then. */
static bool is_trickle(const struct clock_watch *step, uint64_t turn, int64_t bytes) {
    return bytes && step->earlier.turn &&
           bytes - step->earlier.bytes < (int64_t)(turn - step->earlier.turn) * SMALLEST_RATE;
}

/* Samples thin out as a loop goes on. A window that closed between two would empty the sites that rise. */
static void keep_window(struct clock_watch *watch, uint64_t turn) {
    watch->window_until = MAX(watch->window_until, turn + MAX(turn, (uint64_t)WINDOW_STEPS));
}

/* A slight loop only stands in for the one around it, which may have no ticks once the window is closed. */
static bool awaits_outer_loop(const struct loops *loops) {
    const struct activity *step = &loops->of_clock.items[loops->step];
    return step->outer && loops->of_clock.items[step->outer].is_users && step->effort / WORK_OF_A_STEP < step->turns;
}

/* A loop that ended before the job's steps began has no more say. */
static bool wants_window(struct snapshot_policy *policy, const struct loops *loops, struct window window,
                         const trends *found) {
    vec_each(const struct suspects, suspects, found) {
        struct clock_watch *watch = &policy->watches.items[suspects->stretch.clock];
        uint64_t turn = loops->of_clock.items[suspects->stretch.clock].turns;
        /* A compiler or a driver takes much at first, and then only a trickle. */
        vec_each(const struct suspect, pile, &suspects->piles) {
            double at_its_rate = MIN(pile->gained, pile->rate * (double)suspects->stretch.turns);
            if (needs_holder(loops->timeline, pile->site, at_its_rate)) keep_window(watch, turn);
        }
        if (!gains_objects(policy, suspects) && (suspects->pooled_rate <= 0 || suspects->gained < SMALLEST_KEPT))
            continue;
        keep_window(watch, turn);
        watch->leaks_objects |= !suspects->stretch.is_run;
    }
    for (uint32_t clock = 1; clock < loops->of_clock.count; clock++) {
        const struct activity *loop = &loops->of_clock.items[clock];
        struct clock_watch *watch = &policy->watches.items[clock];
        if (window.objects >= COSTLY_EVENTS && !watch->leaks_objects)
            watch->window_until = MIN(watch->window_until, loop->turns);
        if (loop->turns < watch->window_until && loop->counted_by == clock &&
            loop->last_work >= loops->of_clock.items[loops->step].first_work)
            return true;
    }
    return window.is_open &&
           (window.objects < (awaits_outer_loop(loops) ? PATIENT_EVENTS : WINDOW_EVENTS) || !loops->step);
}

/* Returns whether the arenas have swollen for no known reason. */
static bool look(struct snapshot_policy *policy, struct window window, uint32_t since, int64_t live,
                 struct decision *out) {
    const struct timeline *timeline = policy->histories.timeline;
    struct loops *loops = &policy->loops;
    loops_update(timeline, FIRST_REVIEW, loops);
    uint64_t turn = loops->of_clock.items[loops->step].turns;
    struct clock_watch *step = &policy->watches.items[loops->step];
    if (!step->window_until) step->window_until = MAX(turn + STEPS_TO_JUDGE, (uint64_t)WINDOW_STEPS);
    bool is_measured = !window.is_open && window.measure;
    int64_t bytes = is_measured && window.arenas > policy->most_arenas ? window.measure() : 0;
    bool swells = window.arenas > policy->most_arenas && !is_trickle(step, turn, bytes);
    if (swells) step->window_until = MAX(step->window_until, 2 * turn);
    /* Seconds stand in for the steps in a slow set-up, and unlike a loop they never end. */
    if (policy->step == CLOCK_SECONDS && loops->step != CLOCK_SECONDS)
        policy->watches.items[CLOCK_SECONDS].window_until = 0;
    policy->step = loops->step;
    policy->steps = turn;
    policy->spent += timeline->samples.count + timeline->ticks.count + timeline->sites.count;
    for (uint32_t clock = 1; clock < loops->of_clock.count; clock++) {
        const struct activity *loop = &loops->of_clock.items[clock];
        if (loop->last_sample < policy->reviewed ||
            (clock != loops->step && (!loop->is_users || clock < CLOCK_LOOP || loops_is_inner(loops, clock))))
            continue;
        if (is_measured && !bytes) bytes = window.measure();
        follow_objects(&policy->watches.items[clock], loop->turns, bytes);
    }
    suspects_find(&policy->histories, loops, &since, &out->trends);
    choose_snapshot(policy, since, live, out);
    out->has_looked = out->due || loops->of_clock.items[loops->step].last_sample >= policy->reviewed;
    out->window_is_open = wants_window(policy, loops, window, &out->trends);
    out->looks_closer = out->window_is_open != window.is_open;
    return swells;
}

static bool calls_for_look(struct snapshot_policy *policy, const struct timeline *timeline,
                           const struct sample *sample) {
    uint32_t count = ++policy->watches.items[sample->clock].samples;
    bool is_users = timeline->locations.items[timeline->clocks.items[sample->clock].location].user;
    if (!sample->clock || count < (is_users ? STEPS_TO_RECUR : FIRST_REVIEW)) return false;
    if (sample->clock != policy->step && policy->spent > FREE_ROWS + sample->work / WORK_PER_ROW) return false;
    return sample->ending || count <= (sample->clock == policy->step ? EVERY_STEP_UNTIL : STEPS_TO_JUDGE) ||
           count % SAMPLES_PER_LOOK == 0;
}

void snapshot_policy_review(struct snapshot_policy *policy, const struct timeline *timeline, struct window window,
                            int64_t live, struct decision *out) {
    *out = (struct decision){.window_is_open = window.is_open};
    if (!timeline->samples.count) return;
    histories_update(&policy->histories, timeline);
    vec_resize(&policy->watches, timeline->clocks.count);
    vec_resize(&policy->sightings, timeline->sites.count);
    uint32_t since = UINT32_MAX;
    for (size_t i = policy->reviewed; i < timeline->samples.count; i++) {
        struct clock_watch *watch = &policy->watches.items[timeline->samples.items[i].clock];
        if (!calls_for_look(policy, timeline, &timeline->samples.items[i])) continue;
        since = MIN(since, watch->looked);
        watch->looked = (uint32_t)timeline->samples.count;
    }
    bool swells = window.arenas > policy->most_arenas;
    if (since != UINT32_MAX || (swells && policy->step))
        swells = look(policy, window, MIN(since, (uint32_t)timeline->samples.count), live, out);
    /* A child may inherit a closed window, and to open it later would start the count of its steps again. */
    if (swells || (!policy->has_begun && !policy->step && vec_last(&timeline->samples)->work >= WORK_OF_A_FORK))
        policy->has_begun = out->window_is_open = true;
    policy->most_arenas = MAX(policy->most_arenas, window.arenas);
    policy->reviewed = timeline->samples.count;
}

void snapshot_policy_free(struct snapshot_policy *policy) {
    histories_free(&policy->histories);
    loops_free(&policy->loops);
    vec_free(&policy->watches);
    vec_free(&policy->sightings);
}
