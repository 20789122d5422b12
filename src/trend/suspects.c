#include "trend/suspects.h"

#include <sys/param.h>

#include "base/hash.h"
#include "trend/histories.h"

enum { FURTHEST_OWN_LINE = 4096 };

/* Every site is looked at in every sample. Only a job that is judged by the second has so many, after some days. */
static void thin_samples(struct suspects *suspects) {
    enum { MOST_SAMPLES = 4096 };
    size_t count = suspects->samples.count;
    if (count <= MOST_SAMPLES) return;
    for (size_t i = 0; i < MOST_SAMPLES; i++) {
        suspects->samples.items[i] = suspects->samples.items[i * (count - 1) / (MOST_SAMPLES - 1)];
        suspects->steps.items[i] = suspects->steps.items[i * (count - 1) / (MOST_SAMPLES - 1)];
    }
    suspects->samples.count = suspects->steps.count = MOST_SAMPLES;
}

void suspects_select_samples(const struct timeline *timeline, const struct stretch *stretch, struct suspects *out) {
    uint64_t count = 0;
    uint32_t tick = 0;
    for (uint32_t index = 0; index < timeline->samples.count; index++) {
        const struct sample *sample = &timeline->samples.items[index];
        for (; tick < sample->ticks_end; tick++) {
            if (timeline->ticks.items[tick].clock == stretch->clock) count = timeline->ticks.items[tick].count;
        }
        if (sample->clock != stretch->clock || sample->work <= stretch->after_work ||
            sample->work > stretch->until_work)
            continue;
        vec_push(&out->samples, index);
        vec_push(&out->steps, (double)count);
    }
    thin_samples(out);
}

/* The rise that was found may be a tail of a longer one. A jump at the start, of several times the rate, is set-up. */
static size_t start_of_gain(const struct point *total, struct rise rise) {
    size_t first = rise.first;
    while (first > 0 && total[first - 1].bytes < total[first].bytes) first--;
    bool set_up =
        total[first + 1].bytes - total[first].bytes > 4 * rise.rate * (total[first + 1].step - total[first].step + 1);
    return first + (set_up && total[first + 2].bytes > total[first + 1].bytes);
}

static bool examine_bytes(const struct histories *histories, struct suspect *out) {
    const struct point *live = histories->live.points.items;
    const struct point *total = histories->total.points.items;
    size_t last = histories->samples->count - 1;
    struct rise rise;
    if (!rise_find(total, last + 1, histories->total.earlier_peak, &rise)) return false;
    out->first_sample = histories->samples->items[rise.first];
    out->rate = rise.rate;
    out->contained = histories->contained;
    size_t first = start_of_gain(total, rise);
    double lowest = live[first].bytes;
    for (size_t i = first; i <= last; i++) {
        lowest = MIN(lowest, live[i].bytes);
        out->gained = live[i].bytes - lowest;
        out->peak = MAX(out->peak, out->gained);
        out->rises += i > rise.first && total[i].bytes - total[i - 1].bytes > out->rate / 2;
    }
    out->collected = (total[last].bytes - live[last].bytes) - (total[rise.first].bytes - live[rise.first].bytes);
    if (rise_find(live, last + 1, out->collected > 0 ? 0 : histories->total.earlier_peak, &rise))
        out->kept_rate = MIN(rise.rate, out->rate);
    return true;
}

/* Batches of varying size fall often and far, while a leak under them adds one block after another. */
static bool examine_blocks(const struct histories *histories, double rate, struct suspect *out) {
    const struct point *total = histories->total.points.items;
    const struct point *blocks = histories->blocks.points.items;
    size_t last = histories->samples->count - 1;
    size_t falls = 0;
    for (size_t i = 1; i <= last; i++)
        falls += total[i - 1].bytes - total[i].bytes > rate / 2 + KIB && blocks[i].bytes >= blocks[i - 1].bytes;
    struct rise rise;
    if (falls * 8 <= last || total[last].bytes > histories->live.points.items[last].bytes) return false;
    if (!rise_find(blocks, last + 1, histories->blocks.earlier_peak, &rise)) return false;
    double span = blocks[last].step - blocks[rise.first].step;
    if (rise.rate * span < FEWEST_NEW_BLOCKS || blocks[last].bytes <= 0) return false;
    rate = rise.rate * total[last].bytes / blocks[last].bytes;
    *out = (struct suspect){.site = out->site,
                            .first_sample = histories->samples->items[rise.first],
                            .span = span,
                            .rises = (uint32_t)(last - rise.first),
                            .noisy = true};
    out->rate = out->kept_rate = rate;
    out->gained = out->peak = rate * span;
    return true;
}

static double late_slope(const struct series *series) {
    size_t half = series->points.count / 2;
    return rise_slope(series->points.items + half, series->points.count - half);
}

static bool examine(const struct histories *histories, uint32_t site, struct suspect *out) {
    *out = (struct suspect){.site = site};
    bool bytes_rise = examine_bytes(histories, out);
    bool blocks_rise = examine_blocks(histories, out->rate, out);
    out->block_rate = late_slope(&histories->blocks);
    return blocks_rise || bytes_rise;
}

struct relative {
    uint64_t family;
    uint32_t site;
};

typedef VEC(struct relative) relatives;

/* The innermost line, and the innermost of the user's own. */
static uint64_t family_of(const struct timeline *timeline, uint32_t site) {
    const struct frame *frames = timeline->frames.items;
    uint32_t innermost = timeline->sites.items[site].frame;
    uint32_t own = innermost;
    for (int depth = 0; own && !timeline->locations.items[frames[own].location].user; depth++)
        own = depth < FURTHEST_OWN_LINE ? frames[own].caller : 0;
    uint64_t sort = hash_pair(timeline->sites.items[site].pooled, timeline->sites.items[site].space);
    return hash_mix(hash_pair(frames[innermost].location, frames[own].location), sort);
}

static bool by_family(const void *left, const void *right) {
    return ((const struct relative *)left)->family < ((const struct relative *)right)->family;
}

/* Where each step has a new stack, as in a recursion, each site jumps once and only their sum rises. */
static void examine_families(struct histories *histories, relatives *others, struct suspects *out) {
    vec_sort(others, by_family);
    for (size_t first = 0, end = 0; first < others->count; first = end) {
        while (end < others->count && others->items[end].family == others->items[first].family) end++;
        if (end - first < FEWEST_IN_A_FAMILY) continue;
        histories_clear(histories);
        for (size_t i = first; i < end; i++) histories_add(histories, others->items[i].site);
        struct suspect suspect;
        if (!examine(histories, others->items[first].site, &suspect) || suspect.rises < FEWEST_IN_A_FAMILY) continue;
        vec_push(&out->list, suspect);
        for (size_t i = first + 1; i < end; i++)
            vec_push(&out->followers, (struct follower){others->items[i].site, suspect.site});
    }
}

/* The sites of small objects are emptied when their tracking ends. */
static bool has_tracked_objects(struct histories *histories) {
    const struct timeline *timeline = histories->timeline;
    histories_clear(histories);
    for (uint32_t site = SITE_OTHER_OBJECTS; site < timeline->sites.count; site++) {
        if (timeline->sites.items[site].pooled && histories->lengths.items[site]) histories_add(histories, site);
    }
    size_t count = histories->live.points.count;
    for (size_t back = 1; back <= MIN(count - 1, (size_t)STEPS_TO_JUDGE); back++) {
        if (histories->live.points.items[count - back].bytes <= 0) return false;
    }
    return true;
}

static void examine_sites(struct histories *histories, struct suspects *out) {
    const struct timeline *timeline = histories->timeline;
    relatives others = {0};
    for (uint32_t site = SITE_NO_FRAME; site < timeline->sites.count; site++) {
        if (site == SITE_OLDER_OBJECTS || timeline->sites.items[site].older || !histories->lengths.items[site])
            continue;
        histories_clear(histories);
        histories_add(histories, site);
        struct suspect suspect;
        if (!examine(histories, site, &suspect)) {
            bool gained = vec_last(&histories->total.points)->bytes > histories->total.points.items[0].bytes;
            if (gained && site >= SITE_FIRST_STACK)
                vec_push(&others, (struct relative){family_of(timeline, site), site});
        } else if (site == SITE_ARENAS) {
            out->arena_rate = suspect.kept_rate;
            if (!has_tracked_objects(histories)) out->unseen_rate = suspect.kept_rate;
        } else {
            vec_push(&out->list, suspect);
        }
    }
    examine_families(histories, &others, out);
    vec_free(&others);
}

static double real_share(double replaced, double gained) {
    if (replaced <= 0 || gained <= 0) return 1;
    return replaced * 4 > gained * 3 ? 0 : 1 - replaced / gained;
}

/* Small objects are tracked from some moment on, so a full cache that swaps old entries for new ones seems to grow.
 * The frees of the old ones show how much of the growth is real. */
static double real_share_of_pooled(struct histories *histories, struct suspects *suspects) {
    histories_clear(histories);
    histories_add(histories, SITE_OLDER_OBJECTS);
    size_t count = histories->live.points.count;
    size_t recent = MAX(count / 4, (size_t)RISE_FEWEST_POINTS);
    double replaced = -rise_slope(histories->live.points.items + count - recent, recent);
    double gained = 0;
    vec_each(const struct suspect, suspect, &suspects->list) {
        if (histories->timeline->sites.items[suspect->site].pooled) gained += suspect->rate;
    }
    if (replaced > DRAIN_FACTOR * gained) suspects->doubtful_rate += gained;
    return real_share(replaced, gained);
}

static bool is_about(double freed, double gained) { return freed * 4 > gained * 3 && freed * 3 < gained * 4; }

/* A median, so that one large block's free hides no leak. A buffer that turns only at some steps has a median of
 * nothing, and is known by a match in both halves of the stretch. */
static double freeing_rate(const struct series *older, double gained) {
    size_t half = older->points.count / 2;
    double late = -late_slope(older);
    if (is_about(late, gained) && is_about(-rise_slope(older->points.items, half + 1), gained)) return late;
    return -rise_median_slope(older->points.items + half, older->points.count - half);
}

/* After a late start the same is true of all other blocks, such as those of a replay buffer that was already full. */
static void discount_replacements(struct histories *histories, uint32_t older, struct suspects *suspects) {
    const struct site *sites = histories->timeline->sites.items;
    histories_clear(histories);
    histories_add(histories, older);
    double gained = 0;
    double gained_blocks = 0;
    vec_each(const struct suspect, suspect, &suspects->list) {
        if (sites[suspect->site].pooled || sites[suspect->site].space != sites[older].space) continue;
        gained += suspect->rate;
        gained_blocks += suspect->block_rate;
    }
    double freed = freeing_rate(&histories->live, gained);
    if (freed > DRAIN_FACTOR * gained) return;
    double share = real_share(freed, gained);
    if (share == 0 && !is_about(freed, gained)) {
        suspects->doubtful_rate += gained;
    } else if (share == 0 && !is_about(freeing_rate(&histories->blocks, gained_blocks), gained_blocks)) {
        /* The smallest blocks decide the count, so only bytes that agree closely can overrule it. */
        double difference = MAX(gained - freed, freed - gained);
        suspects->doubtful_rate += difference * 32 > gained ? difference : 0;
    }
    vec_each(struct suspect, suspect, &suspects->list) {
        if (sites[suspect->site].pooled || sites[suspect->site].space != sites[older].space) continue;
        suspect->rate *= share;
        suspect->kept_rate *= share;
        suspect->gained *= share;
    }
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
    suspects_select_samples(timeline, stretch, out);
    if (out->samples.count < RISE_FEWEST_POINTS) return;
    struct histories histories;
    histories_open(timeline, stretch, &out->samples, out->steps.items, &histories);
    examine_sites(&histories, out);
    for (uint32_t site = SITE_FIRST_STACK; site < timeline->sites.count; site++) {
        if (timeline->sites.items[site].older) discount_replacements(&histories, site, out);
    }
    add_up(timeline, real_share_of_pooled(&histories, out), out);
    histories_free(&histories);
}

const struct suspect *suspects_largest(const struct suspects *suspects) {
    const struct suspect *largest = suspects->list.items;
    vec_each(const struct suspect, suspect, &suspects->list)
        largest = suspect->rate > largest->rate ? suspect : largest;
    return largest;
}

void suspects_free(struct suspects *suspects) {
    vec_free(&suspects->list);
    vec_free(&suspects->followers);
    vec_free(&suspects->samples);
    vec_free(&suspects->steps);
}
