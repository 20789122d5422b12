#include "trend/stretches.h"

#include <sys/param.h>

#include "base/text.h"
#include "trend/rise.h"

/* Every site is looked at in every sample. Only a job that is judged by the second has so many, after some days. */
enum { MOST_SAMPLES = 4096 };

static void add(struct stretch *stretch, uint32_t sample, uint64_t turn) {
    vec_push(&stretch->samples, sample);
    vec_push(&stretch->steps, (double)turn);
}

static bool is_followed(const struct loops *loops, const struct stretch *stretch, uint64_t work) {
    for (uint32_t clock = CLOCK_EXPLICIT; clock < loops->of_clock.count; clock++) {
        const struct activity *later = &loops->of_clock.items[clock];
        if (clock == CLOCK_SECONDS || later->last_work <= work ||
            later->counted_by == loops->of_clock.items[stretch->clock].counted_by)
            continue;
        if (clock < CLOCK_LOOP || (loops_serves(loops, clock) && later->turns >= STEPS_TO_RECUR)) return true;
        if (later->first_work >= work && later->turns >= STEPS_TO_JUDGE && (later->is_users || clock == loops->step) &&
            (clock == loops->step || loops_is_sequel(loops, clock, stretch->clock)))
            return true;
    }
    return false;
}

static bool is_detail(const struct loops *loops, const struct stretch *stretch) {
    const struct moment *moments = loops->of_sample.items;
    const uint32_t *samples = stretch->samples.items;
    const double *steps = stretch->steps.items;
    series work = {0};
    double longest_run = 0;
    for (size_t i = 0, start = 0; i < stretch->samples.count; i++) {
        if (moments[samples[i]].run != moments[samples[start]].run) start = i;
        longest_run = MAX(longest_run, steps[i] - steps[start] + 1);
        if (i < (size_t)2 * STEPS_TO_JUDGE)
            vec_push(&work, (struct point){steps[i], (double)loops->timeline->samples.items[samples[i]].work});
    }
    bool is_slight = rise_median_slope(work.items, work.count) < WORK_OF_A_STEP;
    vec_free(&work);
    return stretch->last_run && (is_slight || longest_run < STEPS_TO_JUDGE);
}

/* Layers are made by the few, and are large. They are left to the usual number of turns. */
static bool constructs(const struct timeline *timeline, const struct stretch *stretch) {
    const struct location *loop = &timeline->locations.items[timeline->clocks.items[stretch->clock].location];
    const char *function = names_get(&timeline->names, loop->function);
    return !stretch->works && stretch->turns < STEPS_TO_SNAPSHOT &&
           (text_equal(function, "__init__") || text_ends_with(function, "comp>"));
}

static void describe(const struct loops *loops, struct stretch *out) {
    if (out->samples.count < 2) return;
    const struct sample *samples = loops->timeline->samples.items;
    const struct moment *moments = loops->of_sample.items;
    uint32_t first = out->samples.items[0];
    uint32_t early = out->samples.items[MIN(out->samples.count - 1, (size_t)STEPS_TO_JUDGE)];
    uint32_t last = *vec_last(&out->samples);
    uint64_t steps = moments[last].steps - moments[first].steps;
    /* If only its first turn trained, the others may be no more than a long statement in that one. */
    uint32_t second = out->samples.items[out->samples.count > 2];
    out->works = moments[last].steps > moments[second].steps || samples[last].backward > samples[second].backward ||
                 loops_serves(loops, out->clock);
    out->is_step = moments[early].steps > moments[first].steps && steps <= 2 * out->turns;
    out->is_followed = is_followed(loops, out, samples[last].work);
    out->constructs = constructs(loops->timeline, out);
    out->is_detail = is_detail(loops, out);
    bool is_major = out->works || (!out->is_followed && loops_is_substantial(loops, out->clock, loops->step));
    is_major &= loops->of_clock.items[out->clock].is_users && out->turns >= loops->fewest_steps;
    out->least_gain = !out->is_run && (out->clock == loops->step || is_major) ? 0 : SMALLEST_KEPT;
}

/* A short loop cannot spare its last turn. Its end may be seen late or never, but a loop inside shows what it left. */
static void add_end(const struct loops *loops, struct stretch *out) {
    const struct activity *all = loops->of_clock.items;
    for (uint32_t clock = CLOCK_LOOP; clock < loops->of_clock.count; clock++) {
        if (all[all[clock].outer].counted_by == out->clock && all[clock].last_tick > all[out->clock].last_tick)
            out->near_end = MAX(out->near_end, all[clock].last_tick);
    }
    if (out->has_end || !out->near_end) return;
    out->has_end = true;
    add(out, out->near_end, out->turns + 1);
}

/* Nor can it spare its first, which began on an earlier clock if a long statement in it passed for many turns. */
static void add_start(const struct loops *loops, struct stretch *out) {
    const struct clock *clocks = loops->timeline->clocks.items;
    const struct activity *first = NULL;
    for (uint32_t at = clocks[out->clock].replaces; at; at = clocks[at].replaces)
        first = loops->of_clock.items[at].samples ? &loops->of_clock.items[at] : first;
    if (first) add(out, first->first_sample, 1);
}

static uint32_t end_of_loops(const struct loops *loops) {
    uint32_t end = 0;
    for (uint32_t clock = CLOCK_EXPLICIT; clock < loops->of_clock.count && loops->step != CLOCK_SECONDS; clock++) {
        const struct activity *loop = &loops->of_clock.items[clock];
        if (clock != CLOCK_SECONDS && (clock == loops->step || (loop->is_users && loop->turns >= STEPS_TO_JUDGE)))
            end = MAX(end, loop->last_sample);
    }
    return end;
}

struct stretch stretches_whole(const struct loops *loops, uint32_t clock) {
    const struct activity *loop = &loops->of_clock.items[clock];
    const struct moment *moments = loops->of_sample.items;
    struct stretch out = {.clock = clock, .turns = loop->turns};
    uint32_t start = clock == CLOCK_SECONDS ? end_of_loops(loops) : 0;
    uint32_t at = loop->first_sample;
    if (loop->samples && out.turns < STEPS_TO_SNAPSHOT) add_start(loops, &out);
    for (uint32_t left = clock ? loop->samples : 0; left-- > 0; at = moments[at].next) {
        bool ends = loops->timeline->samples.items[at].ending;
        if (at < start || (ends && left) || left % (loop->samples / MOST_SAMPLES + 1)) continue;
        if (out.samples.count && moments[at].run != moments[*vec_last(&out.samples)].run && !ends)
            out.last_run = out.samples.count;
        add(&out, at, moments[at].turn + ends);
        out.has_end = ends;
    }
    if (out.samples.count && out.turns < STEPS_TO_SNAPSHOT) add_end(loops, &out);
    describe(loops, &out);
    return out;
}

void stretches_add_runs(const struct loops *loops, uint32_t clock, stretches *out) {
    const struct activity *loop = &loops->of_clock.items[clock];
    const struct moment *moments = loops->of_sample.items;
    if (!loop->samples || moments[loop->first_sample].run == moments[loop->last_sample].run) return;
    struct stretch run = {.clock = clock, .is_run = true};
    for (uint32_t at = loop->first_sample, left = loop->samples; left-- > 0; at = moments[at].next) {
        run.has_end = loops->timeline->samples.items[at].ending;
        add(&run, at, moments[at].turn + run.has_end);
        if (left && !run.has_end && moments[moments[at].next].run == moments[at].run) continue;
        run.turns = moments[at].turn - (uint64_t)run.steps.items[0] + 1;
        run.runs_again = left > 0;
        if (run.samples.count < STEPS_TO_JUDGE) {
            stretches_free_one(&run);
        } else {
            describe(loops, &run);
            vec_push(out, run);
        }
        run = (struct stretch){.clock = clock, .is_run = true};
    }
}

void stretches_free_one(struct stretch *stretch) {
    vec_free(&stretch->samples);
    vec_free(&stretch->steps);
}
