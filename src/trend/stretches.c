#include "trend/stretches.h"

#include <sys/param.h>

#include "base/text.h"
#include "trend/rise.h"

struct activity {
    uint64_t ticks;
    uint64_t first_work;
    uint64_t last_work;
    uint32_t samples;
    uint32_t successor;
};

struct survey {
    const struct timeline *timeline;
    VEC(struct activity) clocks;
    uint64_t fewest_steps;
    uint64_t all_work;
};

static void take_survey(struct survey *survey) {
    const struct timeline *timeline = survey->timeline;
    vec_resize(&survey->clocks, timeline->clocks.count);
    vec_each(const struct tick, tick, &timeline->ticks) {
        struct activity *activity = &survey->clocks.items[tick->clock];
        if (!activity->ticks) activity->first_work = tick->work;
        activity->ticks = tick->count;
        activity->last_work = tick->work;
    }
    vec_each(const struct sample, sample, &timeline->samples) {
        survey->clocks.items[sample->clock].samples++;
        survey->all_work = sample->work;
    }
    for (uint32_t id = 0; id < timeline->clocks.count; id++) {
        uint32_t replaced = timeline->clocks.items[id].replaces;
        if (replaced) survey->clocks.items[replaced].successor = id;
    }
}

static bool is_user_loop(const struct survey *survey, uint32_t clock) {
    return survey->timeline->locations.items[survey->timeline->clocks.items[clock].location].user;
}

static bool ticked_enough(const struct survey *survey, uint32_t clock) {
    const struct activity *activity = &survey->clocks.items[clock];
    return !activity->successor && activity->ticks >= survey->fewest_steps && activity->samples >= RISE_FEWEST_POINTS;
}

static const struct activity *latest_activity(const struct survey *survey, uint32_t clock) {
    while (survey->clocks.items[clock].successor) clock = survey->clocks.items[clock].successor;
    return &survey->clocks.items[clock];
}

/* Whether the loop is only a part of some turn: of a loop that can be judged itself, or of a few short ones. */
static bool is_inner_detail(const struct survey *survey, uint32_t clock) {
    const struct clock *clocks = survey->timeline->clocks.items;
    uint64_t ticks = survey->clocks.items[clock].ticks;
    for (uint32_t outer = clocks[clock].outer; outer; outer = clocks[outer].outer) {
        uint64_t outer_ticks = latest_activity(survey, outer)->ticks;
        /* A coroutine's loop lies inside the event loop, and yet each of its turns takes many of those. */
        if (outer_ticks > ticks && is_user_loop(survey, clock) && !is_user_loop(survey, outer)) continue;
        if (outer_ticks >= survey->fewest_steps) return true;
        if (outer_ticks < 2) continue;
        if (is_user_loop(survey, outer) && !is_user_loop(survey, clock)) return true;
        if (ticks < outer_ticks * survey->fewest_steps && ticks < 3 * survey->fewest_steps) return true;
    }
    return false;
}

static uint64_t span_of(const struct survey *survey, uint32_t clock) {
    return survey->clocks.items[clock].last_work - survey->clocks.items[clock].first_work;
}

/* A job that trained for a few steps is too short, whatever loops ran before its training or inside it. */
static bool precedes_training(const struct survey *survey, uint32_t clock) {
    const struct activity *optimizer = &survey->clocks.items[CLOCK_OPTIMIZER];
    const struct activity *loop = &survey->clocks.items[clock];
    if (!optimizer->ticks) return false;
    return loop->last_work < optimizer->first_work ||
           (!is_user_loop(survey, clock) && optimizer->ticks * 2 > loop->ticks);
}

/* Seeding PyTorch formats the stack, which reads each frame's source. In a short worker that is most of the work. A
 * queue's feeder thread turns in step with the worker's own loop, which is the one to name. */
static bool is_housekeeping(const struct survey *survey, uint32_t clock) {
    const struct timeline *timeline = survey->timeline;
    const char *file =
        names_get(&timeline->names, timeline->locations.items[timeline->clocks.items[clock].location].file);
    return text_ends_with(file, "/traceback.py") || text_ends_with(file, "/inspect.py") ||
           text_ends_with(file, "/multiprocessing/queues.py");
}

static bool could_be_main(const struct survey *survey, uint32_t clock) {
    if (!ticked_enough(survey, clock) || is_inner_detail(survey, clock) || precedes_training(survey, clock))
        return false;
    if (!is_user_loop(survey, clock))
        return span_of(survey, clock) * LIBRARY_SHARE >= survey->all_work && !is_housekeeping(survey, clock);
    return span_of(survey, clock) * USER_SHARE >= survey->all_work - survey->clocks.items[clock].first_work;
}

/* A later loop takes over from one that it outlasts by a fair share of work: the earlier one was filling something. */
static bool outranks(const struct survey *survey, uint32_t clock, uint32_t best) {
    if (is_user_loop(survey, clock) != is_user_loop(survey, best)) return is_user_loop(survey, clock);
    const struct activity *challenger = &survey->clocks.items[clock];
    const struct activity *holder = &survey->clocks.items[best];
    if (challenger->first_work >= holder->last_work)
        return span_of(survey, clock) * USER_SHARE >= span_of(survey, best);
    return span_of(survey, clock) > span_of(survey, best);
}

static uint32_t main_clock(const struct survey *survey) {
    if (survey->clocks.items[CLOCK_EXPLICIT].ticks) return ticked_enough(survey, CLOCK_EXPLICIT) ? CLOCK_EXPLICIT : 0;
    if (ticked_enough(survey, CLOCK_OPTIMIZER)) return CLOCK_OPTIMIZER;
    uint32_t best = 0;
    for (uint32_t clock = CLOCK_LOOP; clock < survey->clocks.count; clock++) {
        if (could_be_main(survey, clock) && (!best || outranks(survey, clock, best))) best = clock;
    }
    if (best || survey->clocks.items[CLOCK_OPTIMIZER].ticks) return best;
    return ticked_enough(survey, CLOCK_SECONDS) ? CLOCK_SECONDS : 0;
}

static uint32_t samples_after(const struct survey *survey, uint32_t clock, uint64_t work) {
    uint32_t count = 0;
    vec_each(const struct sample, sample, &survey->timeline->samples)
        count += sample->clock == clock && sample->work > work;
    return count;
}

/* The user's loop that does the most after the last tick of `earlier`, such as an evaluation after the training. One
 * that does no more than a step or two would is only a part of that last step. With no such loop, time takes over. */
static uint32_t later_clock(const struct survey *survey, uint32_t earlier) {
    uint64_t work = survey->clocks.items[earlier].last_work;
    uint32_t best = 0;
    uint64_t best_span = 2 * span_of(survey, earlier) / survey->clocks.items[earlier].ticks;
    for (uint32_t clock = CLOCK_LOOP; clock < survey->clocks.count; clock++) {
        const struct activity *activity = &survey->clocks.items[clock];
        if (!ticked_enough(survey, clock) || !is_user_loop(survey, clock) || activity->last_work <= work) continue;
        uint64_t span = activity->last_work - MAX(work, activity->first_work);
        if (span > best_span && samples_after(survey, clock, work) + 2 >= survey->fewest_steps) {
            best = clock;
            best_span = span;
        }
    }
    if (best || earlier == CLOCK_SECONDS) return best;
    bool goes_on = survey->clocks.items[CLOCK_SECONDS].last_work > work + best_span;
    return goes_on && samples_after(survey, CLOCK_SECONDS, work) >= STEPS_TO_JUDGE ? CLOCK_SECONDS : 0;
}

static uint32_t nearest_clock(const struct survey *survey) {
    if (survey->clocks.items[CLOCK_EXPLICIT].ticks) return CLOCK_EXPLICIT;
    if (survey->clocks.items[CLOCK_OPTIMIZER].ticks) return CLOCK_OPTIMIZER;
    uint32_t best = 0;
    for (uint32_t clock = CLOCK_LOOP; clock < survey->clocks.count; clock++) {
        const struct activity *activity = &survey->clocks.items[clock];
        if (activity->successor || activity->ticks >= survey->fewest_steps || !is_user_loop(survey, clock)) continue;
        if (span_of(survey, clock) > span_of(survey, best)) best = clock;
    }
    return best;
}

void stretches_choose(const struct timeline *timeline, uint64_t fewest_steps, struct stretches *out) {
    struct survey survey = {.timeline = timeline, .fewest_steps = fewest_steps};
    take_survey(&survey);
    *out = (struct stretches){0};
    uint64_t work = 0;
    for (uint32_t clock = main_clock(&survey); clock && out->count < MOST_STRETCHES;
         clock = later_clock(&survey, clock)) {
        out->items[out->count++] = (struct stretch){clock, survey.clocks.items[clock].ticks, work, UINT64_MAX, false};
        work = survey.clocks.items[clock].last_work;
    }
    out->nearest.clock = nearest_clock(&survey);
    out->nearest.steps = survey.clocks.items[out->nearest.clock].ticks;
    vec_free(&survey.clocks);
}

bool stretches_end_early(const struct timeline *timeline, const struct stretches *stretches) {
    if (!stretches->count) return true;
    uint32_t clock = stretches->items[stretches->count - 1].clock;
    struct survey survey = {.timeline = timeline};
    take_survey(&survey);
    bool early = (survey.all_work - survey.clocks.items[clock].last_work) * USER_SHARE >= span_of(&survey, clock);
    vec_free(&survey.clocks);
    return early;
}
