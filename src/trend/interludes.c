#include "trend/interludes.h"

/* A loop's samples since the main clock last ticked. */
struct run {
    uint64_t all_ticks;
    uint32_t samples;
    uint64_t main_ticks;
    uint64_t ticks;
    uint64_t first_ticks;
    uint64_t first_work;
    int64_t first_live;
};

/* Brings the sum of all sites up to the end of this sample. */
static int64_t advance_live(const struct timeline *timeline, size_t sample, int64_t *of_site, int64_t live) {
    for (uint32_t i = timeline_changes_until(timeline, sample); i < timeline->samples.items[sample].changes_end; i++) {
        const struct change *change = &timeline->changes.items[i];
        if (change->site < SITE_FIRST_STACK) continue;
        live = (int64_t)((uint64_t)live + (uint64_t)(change->live - of_site[change->site]));
        of_site[change->site] = change->live;
    }
    return live;
}

bool interludes_find(const struct timeline *timeline, const struct stretch *main, struct stretch *out) {
    VEC(struct run) runs = {0};
    VEC(int64_t) of_site = {0};
    vec_resize(&runs, timeline->clocks.count);
    vec_resize(&of_site, timeline->sites.count);
    vec_each(const struct tick, last, &timeline->ticks) runs.items[last->clock].all_ticks = last->count;
    double best = 0;
    double before_best = 0;
    int64_t live = 0;
    uint32_t tick = 0;
    for (size_t index = 0; index < timeline->samples.count && runs.items[main->clock].ticks < main->steps; index++) {
        const struct sample *sample = &timeline->samples.items[index];
        for (; tick < sample->ticks_end; tick++)
            runs.items[timeline->ticks.items[tick].clock].ticks = timeline->ticks.items[tick].count;
        live = advance_live(timeline, index, of_site.items, live);
        if (sample->clock == main->clock ||
            !timeline->locations.items[timeline->clocks.items[sample->clock].location].user)
            continue;
        struct run *run = &runs.items[sample->clock];
        uint64_t main_ticks = runs.items[main->clock].ticks;
        if (!run->samples || run->main_ticks != main_ticks)
            *run = (struct run){run->all_ticks, 0, main_ticks, run->ticks, run->ticks, sample->work, live};
        run->samples++;
        uint64_t turns = run->ticks - run->first_ticks + 1;
        bool rare = (double)run->all_ticks * STEPS_PER_INTERLUDE <= (double)turns * (double)main->steps;
        if (run->samples < STEPS_TO_JUDGE || !rare || (double)live - (double)run->first_live <= best) continue;
        before_best = (double)run->first_live;
        best = (double)live - before_best;
        *out = (struct stretch){sample->clock, turns, run->first_work - 1, sample->work, true};
    }
    vec_free(&runs);
    vec_free(&of_site);
    return best >= SMALLEST_KEPT && ((double)live - before_best) * 2 >= best;
}
