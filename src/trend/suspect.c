#include "trend/suspect.h"

#include <math.h>
#include <sys/param.h>

struct gain {
    struct rise rise;
    struct strikes strikes;
};

/* A line that strikes in every so many steps is like a loop of its own. */
static bool has_few_periods(const struct strikes *strikes, double turns, double earlier_peak) {
    return turns < RISE_FEWEST_POINTS * strikes->shortest_pause && strikes->bytes - earlier_peak >= SMALLEST_KEPT &&
           strikes->longest_pause < LEVEL_PAUSES * strikes->shortest_pause;
}

/* Most series only swing, and this says so at a fraction of the cost. */
static bool has_lasting_gains(const series *points, size_t wanted) {
    double kept = vec_last(points)->bytes;
    for (size_t i = points->count - 1; i-- > 0 && wanted;) {
        wanted -= points->items[i].bytes < kept;
        kept = MIN(kept, points->items[i].bytes);
    }
    return !wanted;
}

/* A few turns show no trend, so there it is enough that the next strike is not overdue. */
static bool find_gain(series *points, double earlier_peak, size_t fewest, struct gain *out) {
    if (points->count <= fewest || vec_last(points)->bytes <= 0 || !has_lasting_gains(points, fewest)) return false;
    out->strikes = rise_count_strikes(points->items, points->count, fewest);
    double turns = vec_last(points)->step - points->items[0].step;
    if (out->strikes.count < fewest) return false;
    if (turns >= RISE_FEWEST_POINTS && rise_find(points->items, points->count, earlier_peak, &out->rise)) return true;
    if (turns >= RISE_FEWEST_POINTS && !has_few_periods(&out->strikes, turns, earlier_peak)) return false;
    out->rise = (struct rise){0, rise_slope(points->items, points->count)};
    return out->strikes.since_last < out->strikes.longest_pause && out->rise.rate > 0;
}

static double most_that_died_young(const struct history *history) {
    double most = 0;
    for (size_t i = 0; i < history->aged.count; i++)
        most = MAX(most, history->live.items[i].bytes - history->aged.items[i].bytes);
    return most;
}

/* What a resting line made in its last run is young however long ago that was. */
static double turns_to_age(const struct history *history, const struct stretch *stretch) {
    const struct point *last = vec_last(&history->live) - stretch->has_end;
    const struct point *run = last;
    while (history->rests && run > history->live.items && run[-1].bytes == last->bytes) run--;
    return MAX(run < last ? vec_last(&history->live)->step - run->step + 1 : 0, TURNS_TO_AGE);
}

/* The last turns' blocks have had no time to die. A short loop cannot spare those turns, so each is taken to keep what
 * the one before it did, as far as a swing can explain the rest. With no `swing` they are left out. */
static void settle_young(series *aged, double young_turns, double swing) {
    double last_known = vec_last(aged)->step - young_turns;
    while (swing <= 0 && aged->count && vec_last(aged)->step > last_known) aged->count--;
    for (size_t i = 2; i < aged->count; i++) {
        struct point *point = &aged->items[i];
        double excess = point->bytes - point[-1].bytes - MAX(point[-1].bytes - point[-2].bytes, 0);
        if (point->step > last_known && excess > 0) point->bytes -= MIN(excess, ONE_OFF_FACTOR * swing);
    }
}

static bool gains_at_end(const series *points) {
    return points->count > 1 && vec_last(points)->bytes > vec_last(points)[-1].bytes;
}

/* The function around a loop may have returned before its end was seen. A mere swing leaves the aged bytes alone. */
static void drop_late_end(struct history *history) {
    if (gains_at_end(&history->total)) return;
    history->live.count--, history->total.count--;
    history->aged.count -= history->aged.count && !gains_at_end(&history->aged);
}

/* Returns its deepest fall from one point to the next. */
static double measure_swings(const series *live, double *peak) {
    double lowest = live->count ? live->items[0].bytes : 0;
    double fall = 0;
    for (size_t i = 1; i < live->count; i++) {
        fall = MAX(fall, live->items[i - 1].bytes - live->items[i].bytes);
        lowest = MIN(lowest, live->items[i].bytes);
        *peak = MAX(*peak, live->items[i].bytes - lowest);
    }
    return fall;
}

static double collected_at(const struct history *history, size_t point) {
    return history->total.items[point].bytes - history->live.items[point].bytes;
}

/* The first turn has the warm-up too. */
static size_t count_uneven_gains(const series *live, double rate) {
    size_t uneven = 0;
    for (size_t i = 2; i < live->count; i++)
        uneven += fabs(live->items[i].bytes - live->items[i - 1].bytes - rate) * 4 >= rate;
    return uneven;
}

/* Over a few runs of its line, a working set may well be larger each time, by chance or in a sweep of sizes. A buffer
 * that is made anew and longer gains the same nearly each time. */
static bool is_working_set(const struct history *history, const struct stretch *stretch, double rate) {
    vec_each(const struct point, point, &history->aged) {
        if (point->bytes > history->aged.items[0].bytes) return false;
    }
    series runs = {0};
    vec_each(const struct point, point, &history->live) {
        if (!history->rests || !runs.count || point->bytes != vec_last(&runs)->bytes)
            vec_push(&runs, (struct point){(double)runs.count, point->bytes});
    }
    double gain = history->rests ? rise_median_slope(runs.items, runs.count) : rate;
    size_t falls = 0;
    for (size_t i = 1; i < runs.count && history->rests; i++) falls += runs.items[i].bytes < runs.items[i - 1].bytes;
    bool may_be_chance =
        (history->rests ? runs.count - 1 : stretch->turns) < STEPS_TO_JUDGE || falls * RISE_FEWEST_POINTS >= runs.count;
    bool is_chance =
        may_be_chance && history->aged.count >= 2 && count_uneven_gains(&runs, gain) * RISE_FEWEST_POINTS > runs.count;
    vec_free(&runs);
    return is_chance;
}

/* Leaves the points that can be judged, and says whether short-lived blocks blur the live bytes. Over a few turns they
 * may do so with no fall. Where nothing of the first turn has lasted, as in a queue, there is no gain to estimate from.
 */
static bool prepare(struct history *history, const struct stretch *stretch, double young_turns, double *peak) {
    const series *live = &history->live;
    bool has_lasted = history->aged.items[1].bytes > history->aged.items[0].bytes;
    double swing = stretch->turns < STEPS_TO_SNAPSHOT && has_lasted ? most_that_died_young(history) : 0;
    settle_young(&history->aged, young_turns, swing);
    if (stretch->has_end) drop_late_end(history);
    if (measure_swings(live, peak) > 0 || history->aged.count > live->count) return true;
    return swing > 0 && count_uneven_gains(live, rise_slope(live->items, live->count)) > 0;
}

/* The aged bytes of a full buffer can rise by themselves: a heap of the best drops ever fewer young blocks, and a ring
 * drops fewest in the last, short gap between samples. A level of a turn or two may be chance. A resting line runs too
 * seldom for its falls to show how far it swings. */
static bool is_full(const struct history *history, double rate) {
    double turns = rise_level_turns(history->live.items, history->live.count);
    double swing = history->rests ? most_that_died_young(history) / TURNS_TO_AGE : 0;
    return turns > TURNS_TO_AGE && MAX(measure_swings(&history->live, &(double){0}), swing) * REAL_SHARE < rate * turns;
}

/* A ring is full from the first time that it drops as much as it adds, however seldom its line runs. */
static bool replaces_oldest(const struct history *history, const struct strikes *strikes) {
    struct point drop = history->first_drop;
    const struct point *before = vec_last(&history->live);
    if (drop.bytes * 2 * strikes->count < strikes->bytes || drop.step > before->step) return false;
    while (before > history->live.items && before->step >= drop.step) before--;
    return fabs(vec_last(&history->live)->bytes - before->bytes) * REAL_SHARE < drop.bytes;
}

/* Aged bytes show a leak under the swings of short-lived ones. What is resized, or made anew and longer, never ages. */
bool suspect_examine(struct history *history, const struct stretch *stretch, size_t fewest, struct suspect *out) {
    double young_turns = turns_to_age(history, stretch);
    bool swings = prepare(history, stretch, young_turns, &out->peak);
    size_t last = history->live.count - 1;
    double collected = collected_at(history, last) - collected_at(history, last / 4);
    double earlier_peak = history->earlier_peak;
    if (out->peak <= 0 && history->contained <= 0) return false;
    struct point aged = history->aged.count ? *vec_last(&history->aged) : (struct point){0};
    struct gain kept = {0};
    struct gain all = {0};
    bool ages = swings && find_gain(&history->aged, earlier_peak, fewest, &kept) && !is_full(history, kept.rise.rate);
    bool keeps = ages || find_gain(&history->live, collected > 0 ? 0 : earlier_peak, fewest, &kept);
    bool litters = collected > 0 && find_gain(&history->total, earlier_peak, fewest, &all);
    /* Garbage that is collected as fast as it is made takes no room. */
    litters &= out->peak >= STEPS_TO_RECUR * all.rise.rate || history->contained > 0;
    if (!litters && (!keeps || (!ages && kept.strikes.bytes < collected))) return false;
    if (!litters && (is_working_set(history, stretch, kept.rise.rate) || replaces_oldest(history, &kept.strikes)))
        return false;
    if (!litters) all = kept;
    out->first_sample = stretch->samples.items[all.rise.first];
    out->rate = all.rise.rate;
    out->kept_rate = keeps ? MIN(kept.rise.rate, out->rate) : 0;
    double young = ages ? MIN(*vec_last(&stretch->steps) - aged.step, young_turns) * kept.rise.rate : 0;
    out->gained = kept.strikes.bytes + young;
    out->one_offs = kept.strikes.one_offs;
    out->level = ages ? aged.bytes + young : INFINITY;
    out->collected = litters ? collected : 0;
    out->contained = history->contained;
    out->is_aged = ages && !litters;
    out->strikes = all.strikes.count;
    out->in_every_turn = all.strikes.in_every_turn;
    out->is_rare = (size_t)out->strikes * 4 <= last - all.rise.first;
    out->is_fine = history->new_blocks < STEPS_TO_RECUR || out->gained < history->new_blocks * KIB;
    /* What was freed before a run is likely to be so after it too. */
    out->is_given_back = stretch->is_run && history->total.items[0].bytes * 2 < earlier_peak;
    /* What is emptied between the runs of a loop, or rises only in the last, is judged run by run. */
    return !stretch->last_run ||
           (all.rise.first < stretch->last_run &&
            (litters || measure_swings(ages ? &history->aged : &history->live, &(double){0}) * 2 < out->gained));
}

void suspect_follow_up(const struct histories *histories, const struct stretch *stretch, struct suspect *suspect) {
    const struct timeline *timeline = histories->timeline;
    uint32_t last = stretch->samples.items[stretch->samples.count - 1 - stretch->has_end];
    double live = MIN((double)histories_at(histories, suspect->site, last).live, suspect->level);
    double gained = MIN(suspect->gained, live);
    double one_offs = MIN(suspect->one_offs, live - gained);
    suspect->spent = (double)histories_fall(histories, suspect->site, last, live - gained / 2).spent;
    /* The job may free the one-offs alone, so it takes a deeper fall than they explain. Smaller ones may well stay. */
    double depth = gained / 2 + (one_offs < gained ? one_offs / 2 : one_offs);
    struct change fall = histories_fall(histories, suspect->site, last, live - depth);
    suspect->is_freed = fall.halved > timeline->samples.items[last].own_work;
    suspect->is_given_back |=
        suspect->is_freed && fall.halved + WORK_OF_GOING_ON <= vec_last(&timeline->samples)->own_work;
}

double suspect_unsettled_bytes(const struct histories *histories, const struct stretch *stretch) {
    struct history history = {0};
    double bytes = 0;
    for (uint32_t site = SITE_FIRST_STACK; site < histories->timeline->sites.count && stretch->samples.count; site++) {
        if (!histories->changes.latest.items[site]) continue;
        histories_read(histories, &site, 1, stretch, &history);
        struct strikes strikes = rise_count_strikes(history.live.items, history.live.count, 2);
        if (strikes.count < STEPS_TO_SNAPSHOT && strikes.since_last <= LEVEL_PAUSES * strikes.longest_pause)
            bytes += strikes.bytes;
    }
    history_free(&history);
    return bytes;
}
