#include "trend/loops.h"

#include <sys/param.h>

#include "base/text.h"

static void link_clocks(struct loops *loops) {
    const struct timeline *timeline = loops->timeline;
    struct activity *all = loops->of_clock.items;
    for (uint32_t id = (uint32_t)timeline->clocks.count; id-- > 0;) {
        const struct clock *clock = &timeline->clocks.items[id];
        if (!all[id].counted_by) all[id].counted_by = id;
        if (clock->replaces) all[clock->replaces].counted_by = all[id].counted_by;
        all[id].is_users = id < CLOCK_LOOP || timeline->locations.items[clock->location].user;
    }
    for (uint32_t id = 0; id < timeline->clocks.count; id++) all[id].outer = timeline->clocks.items[id].outer;
}

static uint32_t outer_of(const struct loops *loops, uint32_t clock) {
    return loops->of_clock.items[loops->of_clock.items[clock].outer].counted_by;
}

static void add_moment(struct loops *loops, uint32_t clock) {
    struct activity *all = loops->of_clock.items;
    struct moment moment = {all[clock].turns, 0, all[CLOCK_EXPLICIT].turns + all[CLOCK_OPTIMIZER].turns, 0};
    for (uint32_t outer = all[clock].outer; outer; outer = all[outer].outer)
        moment.run += all[all[outer].counted_by].turns;
    uint32_t index = (uint32_t)loops->of_sample.count;
    *(all[clock].samples++ ? &loops->of_sample.items[all[clock].last_sample].next : &all[clock].first_sample) = index;
    all[clock].last_sample = index;
    if (!loops->timeline->samples.items[index].ending) all[clock].last_tick = index;
    vec_push(&loops->of_sample, moment);
}

/* A few short runs are not enough, though their turns add up. */
static bool has_enough(const struct loops *loops, uint32_t clock, uint64_t fewest) {
    uint64_t runs = MIN(loops->of_clock.items[outer_of(loops, clock)].turns, (uint64_t)STEPS_TO_RECUR);
    return loops->of_clock.items[clock].turns >= fewest * MAX(runs, (uint64_t)1);
}

bool loops_is_inner(const struct loops *loops, uint32_t clock) {
    const struct activity *all = loops->of_clock.items;
    for (uint32_t at = clock; all[at].outer; at = all[at].outer) {
        uint32_t outer = outer_of(loops, at);
        if (has_enough(loops, outer, STEPS_TO_JUDGE) && (all[outer].is_users || !all[clock].is_users) &&
            loops_span(loops, outer) * USER_SHARE >= loops_span(loops, clock))
            return true;
    }
    return false;
}

bool loops_is_substantial(const struct loops *loops, uint32_t clock, uint32_t other) {
    const struct activity *loop = &loops->of_clock.items[clock];
    return loop->effort / WORK_OF_A_STEP >= loop->turns ||
           loop->effort >= loops->of_clock.items[other].effort / USER_SHARE;
}

/* Seeding PyTorch formats the stack, which reads each frame's source. In a short worker that is most of the work. A
 * queue's feeder thread turns in step with the worker's own loop, which is the one to name. Finalizers run at exit. */
static bool is_housekeeping(const struct timeline *timeline, uint32_t clock) {
    const char *file =
        names_get(&timeline->names, timeline->locations.items[timeline->clocks.items[clock].location].file);
    return text_ends_with(file, "/traceback.py") || text_ends_with(file, "/inspect.py") ||
           text_ends_with(file, "/multiprocessing/queues.py") || text_ends_with(file, "/weakref.py");
}

/* A job that trained for a few steps, or ran a few short turns, is too short, whatever loops ran before or inside. */
static int standing_of(const struct loops *loops, uint32_t clock) {
    const struct activity *loop = &loops->of_clock.items[clock];
    const struct activity *optimizer = &loops->of_clock.items[CLOCK_OPTIMIZER];
    uint64_t all_work = vec_last(&loops->timeline->samples)->work;
    bool is_replaced =
        loop->counted_by != clock && (loops->of_clock.items[loop->counted_by].turns >= loops->fewest_steps ||
                                      loop->effort * LIBRARY_SHARE < all_work);
    if (is_replaced || !has_enough(loops, clock, loops->fewest_steps) || loop->samples < RISE_FEWEST_POINTS ||
        loops_is_inner(loops, clock))
        return 0;
    if (loops_serves(loops, clock)) return 3;
    if (optimizer->turns && (loop->last_work < optimizer->first_work || optimizer->turns * 2 > loop->turns)) return 0;
    if (loop->is_users) return loops_span(loops, clock) * USER_SHARE >= all_work - loop->first_work ? 2 : 0;
    return loops_span(loops, clock) * LIBRARY_SHARE >= all_work && !is_housekeeping(loops->timeline, clock);
}

bool loops_is_sequel(const struct loops *loops, uint32_t clock, uint32_t earlier) {
    const struct activity *all = loops->of_clock.items;
    return all[clock].effort >= all[earlier].effort / USER_SHARE ||
           (loops_is_substantial(loops, clock, earlier) && all[clock].turns >= all[earlier].turns / USER_SHARE);
}

/* A sequel stands for the job, since the earlier loop was filling something. */
static bool outranks(const struct loops *loops, uint32_t clock, uint32_t best) {
    const struct activity *all = loops->of_clock.items;
    return all[clock].first_work < all[best].last_work ? all[clock].effort > all[best].effort
                                                       : loops_is_sequel(loops, clock, best);
}

static uint32_t choose_step(const struct loops *loops) {
    const struct activity *all = loops->of_clock.items;
    if (all[CLOCK_EXPLICIT].turns) return all[CLOCK_EXPLICIT].turns >= loops->fewest_steps ? CLOCK_EXPLICIT : 0;
    if (all[CLOCK_OPTIMIZER].turns >= loops->fewest_steps) return CLOCK_OPTIMIZER;
    uint32_t best = 0;
    int best_standing = 0;
    for (uint32_t clock = CLOCK_LOOP; clock < loops->of_clock.count; clock++) {
        int standing = all[clock].samples ? standing_of(loops, clock) : 0;
        if (!standing || standing < best_standing || (standing == best_standing && !outranks(loops, clock, best)))
            continue;
        best = clock;
        best_standing = standing;
    }
    if (best || all[CLOCK_OPTIMIZER].turns) return best;
    return all[CLOCK_SECONDS].turns >= loops->fewest_steps && all[CLOCK_SECONDS].samples >= RISE_FEWEST_POINTS
               ? CLOCK_SECONDS
               : 0;
}

static uint32_t choose_nearest(const struct loops *loops) {
    const struct activity *all = loops->of_clock.items;
    if (all[CLOCK_EXPLICIT].turns) return CLOCK_EXPLICIT;
    if (all[CLOCK_OPTIMIZER].turns) return CLOCK_OPTIMIZER;
    uint32_t best = 0;
    for (uint32_t clock = CLOCK_LOOP; clock < loops->of_clock.count; clock++) {
        bool is_short = all[clock].counted_by == clock && all[clock].turns < loops->fewest_steps && all[clock].is_users;
        if (is_short && loops_span(loops, clock) > loops_span(loops, best)) best = clock;
    }
    return best;
}

void loops_survey(const struct timeline *timeline, uint64_t fewest_steps, struct loops *out) {
    *out = (struct loops){0};
    loops_update(timeline, fewest_steps, out);
}

/* A new clock may replace an old one, which changes what the earlier samples say. */
void loops_update(const struct timeline *timeline, uint64_t fewest_steps, struct loops *out) {
    if (!out->of_clock.items || out->of_clock.count != timeline->clocks.count) {
        loops_free(out);
        *out = (struct loops){.timeline = timeline, .fewest_steps = fewest_steps};
        vec_resize(&out->of_clock, timeline->clocks.count);
        link_clocks(out);
    }
    uint32_t next = out->of_sample.count ? timeline->samples.items[out->of_sample.count - 1].ticks_end : 0;
    while (out->of_sample.count < timeline->samples.count) {
        const struct sample *sample = &timeline->samples.items[out->of_sample.count];
        for (; next < sample->ticks_end; next++) {
            const struct tick *tick = &timeline->ticks.items[next];
            struct activity *activity = &out->of_clock.items[tick->clock];
            if (!activity->turns) activity->first_work = tick->work;
            activity->turns = tick->count;
            activity->last_work = tick->work;
            activity->effort = tick->effort ? tick->effort : tick->work - activity->first_work;
        }
        add_moment(out, sample->clock);
    }
    out->step = choose_step(out);
    out->nearest = out->step ? out->step : choose_nearest(out);
}

/* A file may be cut between a site and its clock. */
uint32_t loops_around(const struct loops *loops, uint32_t site) {
    uint32_t clock = loops->timeline->sites.items[site].clock;
    return clock >= CLOCK_LOOP && clock < loops->of_clock.count ? clock : 0;
}

void loops_free(struct loops *loops) {
    vec_free(&loops->of_clock);
    vec_free(&loops->of_sample);
}
