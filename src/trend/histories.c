#include "trend/histories.h"

#include <sys/param.h>

static void chain(struct chains *chains, uint32_t site) {
    vec_push(&chains->previous, chains->latest.items[site]);
    chains->latest.items[site] = (uint32_t)chains->previous.count;
}

void histories_update(struct histories *histories, const struct timeline *timeline) {
    histories->timeline = timeline;
    vec_resize(&histories->changes.latest, timeline->sites.count);
    vec_resize(&histories->deaths.latest, timeline->sites.count);
    vec_resize(&histories->highs, timeline->sites.count);
    for (size_t i = histories->changes.previous.count; i < timeline->changes.count; i++) {
        const struct change *change = &timeline->changes.items[i];
        struct site_high high = {(int64_t)((uint64_t)change->live + (uint64_t)change->collected), (uint32_t)i + 1};
        if (high.bytes > histories->highs.items[change->site].bytes) histories->highs.items[change->site] = high;
        chain(&histories->changes, change->site);
    }
    for (size_t i = histories->deaths.previous.count; i < timeline->deaths.count; i++)
        chain(&histories->deaths, timeline->deaths.items[i].site);
}

static struct change change_at(const struct histories *histories, uint32_t row) {
    return row ? histories->timeline->changes.items[row - 1] : (struct change){0};
}

static uint32_t back_to(const struct histories *histories, uint32_t row, uint32_t sample) {
    while (row > histories->timeline->samples.items[sample].changes_end)
        row = histories->changes.previous.items[row - 1];
    return row;
}

struct change histories_at(const struct histories *histories, uint32_t site, uint32_t sample) {
    return change_at(histories, back_to(histories, histories->changes.latest.items[site], sample));
}

uint32_t histories_last_move(const struct histories *histories, uint32_t site, uint32_t sample) {
    const struct timeline *timeline = histories->timeline;
    uint32_t change = back_to(histories, histories->changes.latest.items[site], sample);
    uint32_t death = histories->deaths.latest.items[site];
    while (death && timeline->deaths.items[death - 1].sample > sample)
        death = histories->deaths.previous.items[death - 1];
    while (sample && timeline_changes_until(timeline, sample) >= change) sample--;
    return MAX(sample, death ? timeline->deaths.items[death - 1].sample : 0);
}

uint64_t histories_least_gain(const struct histories *histories, uint32_t site, uint64_t at_least) {
    uint64_t least = 0;
    for (uint32_t row = histories->changes.latest.items[site]; row;) {
        int64_t after = change_at(histories, row).live;
        row = histories->changes.previous.items[row - 1];
        int64_t before = change_at(histories, row).live;
        uint64_t gain = after > before ? (uint64_t)after - (uint64_t)before : 0;
        if (gain >= at_least && (!least || gain < least)) least = gain;
    }
    return least;
}

struct change histories_fall(const struct histories *histories, uint32_t site, uint32_t sample, double bytes) {
    struct change fall = {0};
    uint32_t end = histories->timeline->samples.items[sample].changes_end;
    for (uint32_t row = histories->changes.latest.items[site]; row > end;) {
        struct change change = change_at(histories, row);
        row = histories->changes.previous.items[row - 1];
        change.spent = (int64_t)((uint64_t)change.spent - (uint64_t)change_at(histories, row).spent);
        if (change.halved == change_at(histories, row).halved) change.halved = 0;
        if ((double)change.live < bytes) fall = change;
    }
    return fall;
}

static void add_changes(const struct histories *histories, uint32_t site, const struct stretch *stretch,
                        struct history *out) {
    const id_vec *samples = &stretch->samples;
    uint32_t row = back_to(histories, histories->changes.latest.items[site], *vec_last(samples));
    /* The function around the loop may have returned by its end. */
    if (stretch->near_end && change_at(histories, row).live < histories_at(histories, site, vec_last(samples)[-1]).live)
        row = back_to(histories, row, stretch->near_end);
    out->new_blocks += (double)change_at(histories, row).blocks;
    out->contained += (double)change_at(histories, row).contained;
    const struct sample *all = histories->timeline->samples.items;
    struct point *lives = out->live.items;
    struct point *totals = out->total.items;
    for (size_t end = samples->count; end > 0;) {
        row = back_to(histories, row, samples->items[end - 1]);
        struct change change = change_at(histories, row);
        double live = (double)change.live;
        double total = (double)(change.live + change.collected);
        for (; end > 0 && row <= all[samples->items[end - 1]].changes_end; end--) {
            lives[end - 1].bytes += live;
            totals[end - 1].bytes += total;
        }
    }
    out->new_blocks -= (double)change_at(histories, row).blocks;
    int64_t peak = 0;
    for (; row; row = histories->changes.previous.items[row - 1])
        peak = MAX(peak, change_at(histories, row).live + change_at(histories, row).collected);
    out->earlier_peak += (double)peak;
}

/* The sample before which the site last lost blocks, ahead of those in this row. */
static uint32_t previous_death(const struct histories *histories, uint32_t row) {
    const struct death *deaths = histories->timeline->deaths.items;
    uint32_t sample = deaths[row - 1].sample;
    while (row && deaths[row - 1].sample == sample) row = histories->deaths.previous.items[row - 1];
    return row ? deaths[row - 1].sample : 0;
}

static void note_drop(struct history *history, double step, uint64_t bytes) {
    struct point *first = &history->first_drop;
    if (first->bytes <= 0 || step < first->step) *first = (struct point){step, 0};
    if (step == first->step) first->bytes += (double)bytes;
}

/* A block that dies is taken out of the last few points at which it was alive. It does not age while its line rests, so
 * one that only waited for the line to run again is taken out of all. */
static void add_deaths(const struct histories *histories, uint32_t site, const struct stretch *stretch,
                       struct history *out) {
    const id_vec *samples = &stretch->samples;
    const struct point *live = out->live.items;
    /* All that main() had dies before a late end. */
    uint32_t end = stretch->near_end ? stretch->near_end : samples->items[samples->count - 1 - stretch->has_end];
    size_t after = samples->count - 1;
    uint32_t previous = UINT32_MAX;
    for (uint32_t row = histories->deaths.latest.items[site]; row; row = histories->deaths.previous.items[row - 1]) {
        const struct death *death = &histories->timeline->deaths.items[row - 1];
        if (death->sample > end && stretch->has_end && histories_at(histories, site, *vec_last(samples)).live <= 0)
            continue;
        while (after > 0 && samples->items[after - 1] >= death->sample) after--;
        if (samples->items[after] < death->sample || !after) continue;
        if (previous >= death->sample) previous = previous_death(histories, row);
        size_t i = after;
        bool rested = true;
        for (; i > 0 && samples->items[i - 1] >= death->born; i--) {
            rested &= live[i - 1].bytes == live[after - 1].bytes && previous <= samples->items[i - 1];
            if (!rested && live[after - 1].step - live[i - 1].step >= TURNS_TO_AGE) break;
        }
        if (!rested && i > 0 && samples->items[i - 1] >= death->born) note_drop(out, live[after].step, death->bytes);
        for (; i < after; i++) {
            bool is_old = live[after - 1].step - live[i].step >= TURNS_TO_AGE;
            if (rested || !is_old) out->aged.items[i].bytes -= (double)death->bytes;
            out->rests |= rested && is_old;
        }
    }
}

void histories_read(const struct histories *histories, const uint32_t *sites, size_t count,
                    const struct stretch *stretch, struct history *out) {
    *out = (struct history){.live = out->live, .total = out->total, .aged = out->aged};
    vec_resize(&out->live, stretch->steps.count);
    for (size_t i = 0; i < stretch->steps.count; i++) out->live.items[i] = (struct point){stretch->steps.items[i], 0};
    vec_copy(&out->total, &out->live);
    for (size_t i = 0; i < count; i++) add_changes(histories, sites[i], stretch, out);
    vec_copy(&out->aged, &out->live);
    for (size_t i = 0; i < count; i++) add_deaths(histories, sites[i], stretch, out);
}

void history_free(struct history *history) {
    vec_free(&history->live);
    vec_free(&history->total);
    vec_free(&history->aged);
}

void histories_free(struct histories *histories) {
    vec_free(&histories->changes.latest);
    vec_free(&histories->changes.previous);
    vec_free(&histories->deaths.latest);
    vec_free(&histories->deaths.previous);
    vec_free(&histories->highs);
}
