#include "trend/suspects.h"

#include <sys/param.h>

#include "trend/rise.h"

struct dated_change {
    uint32_t change;
    uint32_t sample;
    uint32_t next; /* the same site's next change, as an index plus one */
};

/* The timeline turned round: for each site, its changes in order. */
struct histories {
    const struct timeline *timeline;
    const struct suspects *stretch; /* for its samples and steps */
    VEC(struct dated_change) changes;
    id_vec first;
    id_vec lengths;
    VEC(struct point) live; /* one site's series at a time */
    VEC(struct point) total;
};

static void link_changes(struct histories *histories) {
    const struct timeline *timeline = histories->timeline;
    vec_resize(&histories->first, timeline->sites.count);
    vec_resize(&histories->lengths, timeline->sites.count);
    for (size_t sample = *vec_last(&histories->stretch->samples) + 1; sample-- > 0;) {
        uint32_t start = sample ? timeline->samples.items[sample - 1].changes_end : 0;
        for (uint32_t change = timeline->samples.items[sample].changes_end; change-- > start;) {
            uint32_t site = timeline->changes.items[change].site;
            vec_push(&histories->changes,
                     (struct dated_change){change, (uint32_t)sample, histories->first.items[site]});
            histories->first.items[site] = (uint32_t)histories->changes.count;
            histories->lengths.items[site]++;
        }
    }
}

static void select_samples(const struct timeline *timeline, const struct stretch *stretch, struct suspects *out) {
    uint64_t count = 0;
    uint32_t tick = 0;
    for (uint32_t index = 0; index < timeline->samples.count; index++) {
        const struct sample *sample = &timeline->samples.items[index];
        for (; tick < sample->ticks_end; tick++) {
            if (timeline->ticks.items[tick].clock == stretch->clock) count = timeline->ticks.items[tick].count;
        }
        if (sample->clock != stretch->clock || sample->work <= stretch->after_work) continue;
        vec_push(&out->samples, index);
        vec_push(&out->steps, (double)count);
    }
}

/* Fills `live` and `total` for the site. Returns the most that it held before the stretch began. */
static double read_series(struct histories *histories, uint32_t site, uint64_t after_work) {
    struct change now = {0};
    double earlier_peak = 0;
    uint32_t next = histories->first.items[site];
    histories->live.count = histories->total.count = 0;
    for (size_t i = 0; i < histories->stretch->samples.count; i++) {
        for (; next && histories->changes.items[next - 1].sample <= histories->stretch->samples.items[i];) {
            const struct dated_change *dated = &histories->changes.items[next - 1];
            now = histories->timeline->changes.items[dated->change];
            if (histories->timeline->samples.items[dated->sample].work <= after_work) {
                earlier_peak = MAX(earlier_peak, (double)(now.live + now.collected));
            }
            next = dated->next;
        }
        vec_push(&histories->live, (struct point){histories->stretch->steps.items[i], (double)now.live});
        vec_push(&histories->total,
                 (struct point){histories->stretch->steps.items[i], (double)(now.live + now.collected)});
    }
    return earlier_peak;
}

static bool examine(struct histories *histories, uint32_t site, uint64_t after_work, struct suspect *out) {
    double earlier_peak = read_series(histories, site, after_work);
    const struct point *live = histories->live.items;
    const struct point *total = histories->total.items;
    size_t count = histories->live.count;
    struct rise rise;
    if (!rise_find(total, count, earlier_peak, &rise)) return false;

    *out = (struct suspect){
        .site = site, .first_sample = histories->stretch->samples.items[rise.first], .rate = rise.rate};
    /* A jump in the first step of several times the rate is set-up. */
    size_t first = rise.first;
    if (total[first + 1].bytes - total[first].bytes >
        4 * rise.rate * (total[first + 1].step - total[first].step) + 4 * rise.rate)
        first++;
    double lowest = live[first].bytes;
    for (size_t i = first; i < count; i++) {
        lowest = MIN(lowest, live[i].bytes);
        out->gained = live[i].bytes - lowest;
        out->peak = MAX(out->peak, out->gained);
    }
    out->collected =
        (total[count - 1].bytes - live[count - 1].bytes) - (total[rise.first].bytes - live[rise.first].bytes);
    if (rise_find(live, count, out->collected > 0 ? 0 : earlier_peak, &rise))
        out->kept_rate = MIN(rise.rate, out->rate);
    return true;
}

/* Small objects are tracked from some moment on, so a full cache that swaps old entries for new ones seems to grow.
 * The frees of the old ones show how much of the growth is real. */
static double real_share_of_pooled(struct histories *histories, const struct suspects *suspects) {
    read_series(histories, SITE_OLDER_OBJECTS, 0);
    size_t count = histories->live.count;
    size_t recent = MAX(count / 4, (size_t)RISE_FEWEST_POINTS);
    double replaced = -rise_slope(histories->live.items + count - recent, recent);
    double gained = 0;
    vec_each(const struct suspect, suspect, &suspects->list) {
        if (histories->timeline->sites.items[suspect->site].pooled) gained += suspect->rate;
    }
    if (replaced <= 0 || gained <= 0) return 1;
    return replaced * 4 > gained * 3 ? 0 : 1 - replaced / gained;
}

static void add_up(const struct timeline *timeline, double pooled_share, struct suspects *suspects) {
    size_t kept = 0;
    vec_each(struct suspect, suspect, &suspects->list) {
        if (timeline->sites.items[suspect->site].pooled) {
            suspect->rate *= pooled_share;
            suspect->kept_rate *= pooled_share;
            suspects->pooled_rate += suspect->kept_rate;
        }
        if (suspect->rate <= 0) continue;
        suspects->rate += suspect->rate;
        suspects->kept_rate += suspect->kept_rate;
        suspects->gained += suspect->gained;
        suspects->list.items[kept++] = *suspect;
    }
    suspects->list.count = kept;
}

void suspects_find(const struct timeline *timeline, const struct stretch *stretch, struct suspects *out) {
    *out = (struct suspects){0};
    struct histories histories = {.timeline = timeline, .stretch = out};
    select_samples(timeline, stretch, out);
    if (out->samples.count >= RISE_FEWEST_POINTS) {
        link_changes(&histories);
        for (uint32_t site = SITE_NO_FRAME; site < timeline->sites.count; site++) {
            struct suspect suspect;
            if (site == SITE_OLDER_OBJECTS || histories.lengths.items[site] < 2) continue;
            if (!examine(&histories, site, stretch->after_work, &suspect)) continue;
            if (site == SITE_ARENAS) {
                out->arena_rate = suspect.kept_rate;
            } else {
                vec_push(&out->list, suspect);
            }
        }
        add_up(timeline, real_share_of_pooled(&histories, out), out);
    }
    vec_free(&histories.changes);
    vec_free(&histories.first);
    vec_free(&histories.lengths);
    vec_free(&histories.live);
    vec_free(&histories.total);
}

void suspects_free(struct suspects *suspects) {
    vec_free(&suspects->list);
    vec_free(&suspects->samples);
    vec_free(&suspects->steps);
}
