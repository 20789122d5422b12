#include "diagnose/checks/charts.h"

#include <string.h>
#include <sys/param.h>

#include "diagnose/explain/describe.h"
#include "trend/histories.h"

enum { MOST_POINTS = 256, NOTABLE_COLLECTION = 4 * KIB };

struct drawing {
    const struct timeline *timeline;
    const struct suspects *suspects;
    struct chart *chart;
};

static uint32_t sample_of(const struct drawing *drawing, size_t point) {
    return drawing->suspects->stretch.samples.items[point];
}

static void add_totals(const struct drawing *drawing) {
    const struct timeline *timeline = drawing->timeline;
    VEC(struct change) latest = {0};
    vec_resize(&latest, timeline->sites.count);
    double live = 0;
    size_t next = 0;
    for (size_t i = 0; i < drawing->suspects->stretch.samples.count; i++) {
        double collected = 0;
        for (; next < timeline->samples.items[sample_of(drawing, i)].changes_end; next++) {
            const struct change *change = &timeline->changes.items[next];
            const struct site *site = &timeline->sites.items[change->site];
            struct change *before = &latest.items[change->site];
            if (site->pooled || resource_is_counted(site->resource) ||
                space_device(site->space) != drawing->chart->space)
                continue;
            live += (double)(change->live - before->live);
            collected += (double)(change->collected - before->collected);
            *before = *change;
        }
        vec_push(&drawing->chart->points, (struct chart_point){.step = drawing->suspects->stretch.steps.items[i],
                                                               .live = MAX(live, 0),
                                                               .collected = i && collected >= NOTABLE_COLLECTION});
    }
    vec_free(&latest);
}

static void add_crests(const struct drawing *drawing) {
    struct chart *chart = drawing->chart;
    size_t i = 0;
    vec_each(const struct crest, crest, &drawing->timeline->crests) {
        while (i < chart->points.count && sample_of(drawing, i) < crest->sample) i++;
        if (i == chart->points.count) return;
        bool is_set_up = i == 0 && crest->sample < sample_of(drawing, 0);
        if (crest->space == chart->space && !is_set_up)
            chart->points.items[i].peak = MAX(chart->points.items[i].peak, (double)crest->bytes);
    }
}

static void add_reserves(const struct drawing *drawing) {
    struct chart *chart = drawing->chart;
    double at_first = 0;
    struct idle_cursor cursor = {0};
    for (size_t i = 0; i < chart->points.count; i++) {
        struct chart_point *point = &chart->points.items[i];
        struct idle idle = idle_advance(drawing->timeline, (size_t)sample_of(drawing, i) + 1, chart->space, &cursor);
        if (i == 0) at_first = idle.waiting + idle.in_pools;
        point->reserved = idle.known ? point->live + idle_total(idle) : 0;
        point->stuck = MAX(idle.waiting + idle.in_pools - at_first, 0);
    }
}

/* What a suspect leaks is what it has above the level from which it rose. */
static void add_suspect(const struct drawing *drawing, const struct histories *histories, const struct suspect *suspect,
                        const struct follower *follower, double share) {
    id_vec sites = {0};
    struct history history = {0};
    vec_push(&sites, suspect->site);
    for (; follower && follower <= vec_last(&drawing->suspects->followers) && follower->leader == suspect->site;
         follower++)
        vec_push(&sites, follower->site);
    histories_read(histories, sites.items, sites.count, &drawing->suspects->stretch, &history);
    const struct point *live = history.live.items;
    size_t last = drawing->chart->points.count - 1;
    double gained = suspect->gained - (drawing->suspects->stretch.has_end ? suspect->kept_rate : 0);
    double level = live[last].bytes - gained;
    for (size_t i = last + 1; i-- > 0;) {
        double above =
            suspect->is_aged ? gained - suspect->rate * (live[last].step - live[i].step) : live[i].bytes - level;
        if (above <= 0 && sample_of(drawing, i) <= suspect->first_sample) break;
        struct chart_point *point = &drawing->chart->points.items[i];
        point->leaking = MIN(point->leaking + share * MAX(above, 0), point->live);
    }
    history_free(&history);
    vec_free(&sites);
}

static void add_leaks(const struct drawing *drawing, const struct histories *histories, const struct reading *reading,
                      double reported) {
    const struct suspects *suspects = drawing->suspects;
    struct map first_followers = {0}; /* as an index plus one; those of one leader lie together */
    for (size_t i = suspects->followers.count; i > 0; i--)
        *map_slot(&first_followers, suspects->followers.items[i - 1].leader) = (uint32_t)i;
    for (size_t i = 0; i < reading->unexplained.count; i++) {
        const struct suspect *suspect = &suspects->list.items[i];
        uint32_t first = map_get(&first_followers, suspect->site);
        if (space_device(timeline_space(drawing->timeline, suspect->site)) == drawing->chart->space)
            add_suspect(drawing, histories, suspect, first ? &suspects->followers.items[first - 1] : NULL,
                        reported * MAX(1 - reading->unexplained.items[i], 0));
    }
    map_free(&first_followers);
}

/* A gauge may be some steps old, and what was gained since has come out of its room. */
static void measure_host_room(const struct drawing *drawing) {
    struct chart *chart = drawing->chart;
    size_t point = chart->points.count - 1;
    const struct gauge *latest = NULL;
    vec_each(const struct gauge, gauge, &drawing->timeline->gauges) {
        if (gauge->samples <= sample_of(drawing, point) + 1) latest = gauge;
    }
    for (uint8_t resource = RESOURCE_DESCRIPTORS; limit_of_resource(resource); resource++) {
        double room = (double)timeline_stock(drawing->timeline, (size_t)sample_of(drawing, point) + 1, resource).room;
        double *own = &chart->room[limit_of_resource(resource)];
        if (room > 0 && (*own <= 0 || room < *own)) *own = room;
    }
    if (!latest) return;
    while (point && sample_of(drawing, point) >= latest->samples) point--;
    double gained = vec_last(&chart->points)->live - chart->points.items[point].live;
    if (latest->room) chart->room[LIMIT_MACHINE] = MAX((double)latest->room - gained, 1);
    if (latest->own_room) chart->room[LIMIT_ADDRESSES] = MAX((double)latest->own_room - gained, 1);
}

static void measure_pace(const struct drawing *drawing) {
    struct chart *chart = drawing->chart;
    const struct sample *samples = drawing->timeline->samples.items;
    size_t last = chart->points.count - 1;
    const struct chart_point *end = &chart->points.items[last];
    double steps = end->step - chart->points.items[last / 2].step;
    double milliseconds = (double)samples[sample_of(drawing, last)].milliseconds -
                          (double)samples[sample_of(drawing, last / 2)].milliseconds;
    /* The clock moves in jumps of several milliseconds. */
    if (steps > 0 && milliseconds >= 20) chart->seconds = milliseconds / 1000 / steps;
    double capacity =
        (double)timeline_reserve(drawing->timeline, drawing->timeline->samples.count, chart->space).capacity;
    if (capacity > 0) chart->room[LIMIT_DEVICE] = MAX(capacity - MAX(end->live, end->reserved), 1);
    if (chart->space == SPACE_HOST) measure_host_room(drawing);
}

static void thin(struct chart *chart) {
    size_t stride = chart->points.count / MOST_POINTS + 1;
    size_t kept = 0;
    bool collected = false;
    double peak = 0;
    for (size_t i = 0; i < chart->points.count; i++) {
        peak = MAX(peak, chart->points.items[i].peak);
        collected |= chart->points.items[i].collected;
        if (i % stride && i + 1 < chart->points.count) continue;
        chart->points.items[kept] = chart->points.items[i];
        chart->points.items[kept].peak = peak;
        chart->points.items[kept++].collected = collected;
        peak = 0;
        collected = false;
    }
    chart->points.count = kept;
}

void charts_add(struct diagnosis *diagnosis, const struct histories *histories, const struct suspects *all_samples,
                const struct reading *reading, double reported) {
    const struct timeline *timeline = histories->timeline;
    /* By its end, the function around a loop may have returned. */
    struct suspects ticks = *all_samples;
    ticks.stretch.steps.count = ticks.stretch.samples.count -= ticks.stretch.has_end;
    const struct suspects *suspects = &ticks;
    if (suspects->stretch.samples.count < 2 || *vec_last(&suspects->stretch.steps) <= suspects->stretch.steps.items[0])
        return;
    bool used[SPACE_COUNT] = {0};
    vec_each(const struct site, site, &timeline->sites) used[space_device(site->space)] = true;
    for (int space = 0; space < SPACE_COUNT; space++) {
        if (!used[space]) continue;
        struct chart chart = {.space = (uint8_t)space, .step = describe_step(diagnosis, timeline, &suspects->stretch)};
        const struct drawing drawing = {timeline, suspects, &chart};
        add_totals(&drawing);
        add_crests(&drawing);
        if (timeline->reserves.count) add_reserves(&drawing);
        if (reported > 0) add_leaks(&drawing, histories, reading, reported);
        for (size_t i = 0; reading && space == SPACE_HOST && i < reading->piles.count; i++)
            add_suspect(&drawing, histories, &reading->piles.items[i], NULL, 1);
        measure_pace(&drawing);
        thin(&chart);
        vec_push(&diagnosis->charts, chart);
    }
}

/* A collectable cycle that has piled up for the whole run may never be collected. */
static bool lasts(const struct finding *finding) {
    return !finding->contained && (finding->kind != KIND_COLLECTABLE_CYCLE ||
                                   finding->bytes > 0.9 * finding->rate * (double)finding->step.count);
}

void charts_set_rates(struct diagnosis *diagnosis, size_t first_chart, size_t first_finding) {
    for (size_t i = first_chart; i < diagnosis->charts.count; i++) {
        struct chart *chart = &diagnosis->charts.items[i];
        for (size_t index = first_finding; index < diagnosis->findings.count; index++) {
            const struct finding *finding = &diagnosis->findings.items[index];
            if (space_device(finding->space) != chart->space || !finding_has_rate(finding) ||
                finding->step.count != chart->step.count || finding->step.loop.line != chart->step.loop.line)
                continue;
            chart->leaks = true;
            if (!lasts(finding)) continue;
            chart->rate += finding->rate;
            for (uint8_t resource = RESOURCE_DESCRIPTORS; limit_of_resource(resource); resource++)
                chart->pile_rates[limit_of_resource(resource)] += finding->pile_rates[resource];
            chart->awaits_collector |= finding->kind == KIND_COLLECTABLE_CYCLE;
        }
    }
}

static bool comes_first(const void *left_pointer, const void *right_pointer) {
    const struct chart *left = left_pointer;
    const struct chart *right = right_pointer;
    if (left->leaks != right->leaks) return left->leaks;
    if (left->rate != right->rate) return left->rate > right->rate;
    if ((left->space == SPACE_HOST) != (right->space == SPACE_HOST)) return right->space == SPACE_HOST;
    return left->process < right->process;
}

static void look_at_the_end(struct chart *chart) {
    const struct chart_point *end = vec_last(&chart->points);
    const struct chart_point *from = end - 1;
    while (from > chart->points.items && from->step > 0.75 * end->step) from--;
    double recent = (end->leaking - from->leaking) / (end->step - from->step);
    chart->quickens = chart->rate > 0 && end - from >= 4 && !end->collected && recent > 1.3 * chart->rate &&
                      end->leaking > (end->step - from->step) * recent * 1.5;
    if (chart->quickens) chart->rate = recent;
}

struct blame {
    bool any;
    double rate;
};

/* Suppressed growth is drawn as other memory. */
static void keep_reported(struct chart *chart, struct blame blame) {
    chart->leaks &= blame.any;
    double share = !chart->leaks ? 0 : blame.rate < chart->rate ? blame.rate / chart->rate : 1;
    chart->rate *= share;
    if (!chart->leaks) memset(chart->pile_rates, 0, sizeof(chart->pile_rates));
    vec_each(struct chart_point, point, &chart->points) {
        point->leaking *= share;
        point->stuck *= share;
    }
}

void charts_rank(struct diagnosis *diagnosis) {
    VEC(struct blame) blames = {0}; /* two for each process: the host's, and its devices' */
    vec_resize(&blames, 2 * diagnosis->processes.count);
    vec_each(const struct finding, finding, &diagnosis->findings) {
        vec_each(const uint32_t, index, &finding->processes) {
            struct blame *blame = &blames.items[2 * *index + (finding->space >= SPACE_CUDA)];
            *blame = (struct blame){true, blame->rate + finding->rate};
        }
    }
    vec_each(struct chart, chart, &diagnosis->charts) {
        keep_reported(chart, blames.items[2 * chart->process + (chart->space >= SPACE_CUDA)]);
        look_at_the_end(chart);
    }
    vec_sort(&diagnosis->charts, comes_first);
    vec_free(&blames);
}
