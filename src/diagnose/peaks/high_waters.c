#include "diagnose/peaks/high_waters.h"

#include <string.h>
#include <sys/param.h>

#include "diagnose/explain/describe.h"
#include "record/facts.h"
#include "trend/thresholds.h"

/* A line with less than this share of the peak is not listed. */
enum { LEAST_SHARE = 200 };

/* The user's innermost, else the innermost of all. */
static uint32_t line_of(const struct timeline *timeline, uint32_t site) {
    uint32_t own = timeline_users_location(timeline, site, MOST_LINES);
    uint32_t innermost = timeline->sites.items[site].frame;
    return own || !innermost ? own : timeline->frames.items[innermost].location;
}

static const char *describe_lineless(const struct timeline *timeline, uint32_t site) {
    if (site == SITE_IMPORT) return "libraries, as they were imported";
    if (site == SITE_ARENAS) return "Python's small objects";
    return timeline->sites.items[site].older ? "what was there before Stanch began" : "threads that run no Python";
}

struct line_total {
    double bytes;
    uint64_t most; /* of one site */
    uint32_t site;
};

static bool is_larger_part(const void *left, const void *right) {
    return ((const struct line_total *)left)->bytes > ((const struct line_total *)right)->bytes;
}

static void add_lines(struct diagnosis *diagnosis, const struct timeline *timeline, struct peak *peak) {
    VEC(struct line_total) parts = {0};
    struct map part_of_line = {0};
    struct map seen = {0};
    for (size_t i = timeline->high_water_parts.count; i-- > 0;) {
        const struct high_water_part *row = &timeline->high_water_parts.items[i];
        if (space_device(timeline_space(timeline, row->site)) != peak->space || (*map_slot(&seen, row->site))++)
            continue;
        uint32_t line = line_of(timeline, row->site);
        uint32_t *index = map_slot(&part_of_line, line ? line : (uintptr_t)describe_lineless(timeline, row->site));
        if (!*index || !parts.items) vec_push(&parts, (struct line_total){0});
        if (!*index) *index = (uint32_t)parts.count;
        struct line_total *part = &parts.items[*index - 1];
        part->bytes += (double)row->bytes;
        if (row->bytes > part->most) *part = (struct line_total){part->bytes, row->bytes, row->site};
    }
    vec_sort(&parts, is_larger_part);
    vec_each(const struct line_total, part, &parts) {
        if (peak->lines.count == MOST_PEAK_LINES || part->bytes * LEAST_SHARE < peak->bytes) break;
        struct peak_line line = {.bytes = part->bytes};
        line.allocated_at.count = describe_stack(diagnosis, timeline, part->site, line.allocated_at.lines);
        if (!line.allocated_at.count)
            line.description = names_add(&diagnosis->names, describe_lineless(timeline, part->site));
        vec_push(&peak->lines, line);
    }
    map_free(&seen);
    map_free(&part_of_line);
    vec_free(&parts);
}

struct milestone {
    double ticks;
    double work;
};

/* Steps are taken to be of equal work. The tick at `next` is still to come. */
static double ticks_between(struct milestone last, struct milestone next, double work) {
    double share = next.work > last.work ? MAX(work - last.work, 0) / (next.work - last.work) : 0;
    double gap = MAX(next.ticks - last.ticks, 1);
    return last.ticks + MIN(share * gap, gap - 1);
}

/* Samples thin out, so a long loop goes on for many turns after its last. */
static double ticks_before(const struct loops *loops, const struct stretch *steps, struct high_water mark) {
    struct milestone last = {0};
    for (size_t i = 0; i < steps->samples.count; i++) {
        struct milestone next = {steps->steps.items[i],
                                 (double)loops->timeline->samples.items[steps->samples.items[i]].work};
        if (steps->samples.items[i] >= mark.samples) return ticks_between(last, next, (double)mark.work);
        last = next;
    }
    const struct activity *clock = &loops->of_clock.items[steps->clock];
    struct milestone end = {(double)clock->turns, (double)clock->last_work};
    if (end.ticks <= last.ticks || steps->clock == CLOCK_SECONDS) return last.ticks;
    return (double)mark.work >= end.work ? end.ticks : ticks_between(last, end, (double)mark.work);
}

static bool is_in_optimizer(const struct timeline *timeline, uint32_t site) {
    const struct frame *innermost = &timeline->frames.items[timeline->sites.items[site].frame];
    return strstr(names_get(&timeline->names, timeline->locations.items[innermost->location].file), "/torch/optim/");
}

/* Marked steps may be anywhere in any loop. */
static bool is_in_loop_of(const struct timeline *timeline, uint32_t site, uint32_t step) {
    const struct clock *clocks = timeline->clocks.items;
    for (uint32_t other = SITE_FIRST_STACK; step == CLOCK_OPTIMIZER && other < timeline->sites.count; other++) {
        uint32_t clock = timeline->sites.items[other].clock;
        if (clock >= CLOCK_LOOP && clock < timeline->clocks.count && is_in_optimizer(timeline, other) &&
            !strstr(names_get(&timeline->names, timeline->locations.items[clocks[clock].location].file), "/torch/"))
            step = clock;
    }
    if (step < CLOCK_LOOP) return step == CLOCK_EXPLICIT || timeline->sites.items[site].clock;
    for (uint32_t clock = timeline->sites.items[site].clock; clock && clock < timeline->clocks.count;
         clock = clocks[clock].outer) {
        if (clocks[clock].location == clocks[step].location) return true;
    }
    return false;
}

/* A loop's clock ticks as a turn begins, an optimizer's as its own step does, and a mark is taken to end a step. */
static void find_step(const struct loops *loops, const struct stretch *steps, struct high_water mark,
                      struct peak *peak) {
    const struct timeline *timeline = loops->timeline;
    bool is_in_loop = is_in_loop_of(timeline, mark.site, steps->clock);
    bool has_ticked =
        steps->clock == CLOCK_OPTIMIZER ? is_in_optimizer(timeline, mark.site) : steps->clock >= CLOCK_LOOP;
    peak->step = (uint64_t)MAX(ticks_before(loops, steps, mark), 0);
    peak->is_in_step = is_in_loop && (has_ticked || peak->step < steps->turns);
    peak->step += peak->is_in_step && (!has_ticked || !peak->step);
}

/* A gauge is read between steps, so what the peak has on top comes out of its room. */
static double room_on_host(const struct timeline *timeline, struct high_water mark) {
    const struct gauge *nearest = NULL;
    vec_each(const struct gauge, gauge, &timeline->gauges) {
        if ((gauge->room || gauge->own_room) && (!nearest || gauge->samples <= mark.samples)) nearest = gauge;
    }
    if (!nearest) return -1;
    double live[SPACE_COUNT];
    timeline_live(timeline, MIN(nearest->samples, timeline->samples.count), live);
    uint64_t room = MIN(nearest->room ? nearest->room : UINT64_MAX, nearest->own_room ? nearest->own_room : UINT64_MAX);
    return MAX((double)room + live[SPACE_HOST] + live[SPACE_PINNED] - (double)mark.bytes, 0);
}

static double room_at(const struct timeline *timeline, struct high_water mark) {
    if (mark.space == SPACE_HOST) return room_on_host(timeline, mark);
    double capacity = (double)timeline_reserve(timeline, timeline->samples.count, mark.space).capacity;
    return capacity > 0 ? MAX(capacity - (double)mark.bytes, 0) : -1;
}

void high_waters_add(struct diagnosis *diagnosis, const struct timeline *timeline) {
    struct high_water latest[SPACE_COUNT] = {0};
    vec_each(const struct high_water, mark, &timeline->high_waters) latest[mark->space] = *mark;
    struct loops loops;
    loops_survey(timeline, STEPS_TO_JUDGE, &loops);
    if (!loops.step) {
        loops_free(&loops);
        loops_survey(timeline, 1, &loops);
        loops.step *= loops.step < CLOCK_SECONDS;
    }
    struct stretch steps = stretches_whole(&loops, loops.step);
    for (const struct high_water *mark = latest; mark < latest + SPACE_COUNT; mark++) {
        if (!mark->bytes) continue;
        struct peak peak = {.space = mark->space, .bytes = (double)mark->bytes, .room = room_at(timeline, *mark)};
        peak.at.count = describe_stack(diagnosis, timeline, mark->site, peak.at.lines);
        if (loops.step) find_step(&loops, &steps, *mark, &peak);
        add_lines(diagnosis, timeline, &peak);
        vec_push(&diagnosis->peaks, peak);
    }
    stretches_free_one(&steps);
    loops_free(&loops);
}

static bool is_higher(const void *left, const void *right) {
    return ((const struct peak *)left)->bytes > ((const struct peak *)right)->bytes;
}

void high_waters_rank(struct diagnosis *diagnosis) {
    vec_sort(&diagnosis->peaks, is_higher);
    size_t kept = 0;
    vec_each(struct peak, peak, &diagnosis->peaks) {
        const struct process *process = &diagnosis->processes.items[peak->process];
        bool is_main = process_has_role(diagnosis, process, ROLE_MAIN) && !process->starts_others;
        if (kept && !process->judged && !is_main && peak->space == SPACE_HOST) {
            peak_free(peak);
        } else {
            diagnosis->peaks.items[kept++] = *peak;
        }
    }
    diagnosis->peaks.count = kept;
}
