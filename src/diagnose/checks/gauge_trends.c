#include "diagnose/checks/gauge_trends.h"

#include <sys/param.h>

#include "diagnose/explain/describe.h"
#include "diagnose/holders/causes.h"
#include "trend/rise.h"

/* A gauge, and the books that were made with it. */
struct figures {
    const struct gauge *gauge;
    const struct books *books;
};

static void read_series(const struct timeline *timeline, const struct suspects *suspects,
                        double (*value_of)(struct figures), series *out) {
    static const struct books none;
    size_t passed = 0;
    size_t row = 0;
    vec_each(const struct gauge, gauge, &timeline->gauges) {
        while (row < timeline->books.count && timeline->books.items[row].samples <= gauge->samples) row++;
        struct figures figures = {gauge, row ? &timeline->books.items[row - 1] : &none};
        size_t before = passed;
        while (passed < suspects->stretch.samples.count && suspects->stretch.samples.items[passed] < gauge->samples)
            passed++;
        if (passed > before)
            vec_push(out, (struct point){suspects->stretch.steps.items[passed - 1], value_of(figures)});
    }
}

struct movement {
    double gain;
    double rate;
    double last;
    double usual_rate; /* the median from one gauge to the next */
    double steps;
    bool keeps_rising;
};

static struct movement movement_of(const struct timeline *timeline, const struct suspects *suspects,
                                   double (*value_of)(struct figures)) {
    series points = {0};
    read_series(timeline, suspects, value_of, &points);
    struct movement movement = {0};
    struct rise rise;
    if (points.count >= RISE_FEWEST_POINTS) {
        movement.last = vec_last(&points)->bytes;
        movement.gain = movement.last - points.items[0].bytes;
        movement.usual_rate = rise_median_slope(points.items, points.count);
        movement.steps = vec_last(&points)->step - points.items[0].step;
        movement.keeps_rising = rise_find(points.items, points.count, MIN(points.items[0].bytes, 0), &rise);
        movement.rate = movement.keeps_rising ? rise.rate : rise_slope(points.items, points.count);
    }
    vec_free(&points);
    return movement;
}

static double resident_of(struct figures at) { return (double)at.gauge->resident; }
static double malloc_free_of(struct figures at) { return (double)at.gauge->malloc_free; }
static double unshared_of(struct figures at) { return -(double)at.gauge->shared; }
static double descendants_of(struct figures at) { return at.gauge->descendants; }
static double files_of(struct figures at) { return (double)at.books->parts[PART_FILES]; }
static double kept_free_of(struct figures at) { return (double)at.books->parts[PART_FREE]; }

static double touched_of(struct figures at) {
    const uint64_t *parts = at.books->parts;
    return (double)parts[PART_LIVE] + (double)parts[PART_ARENAS] + (double)parts[PART_SHARED];
}

static double untouched_of(struct figures at) { return (double)at.books->tracked - touched_of(at); }
static double first_touched_of(struct figures at) { return -untouched_of(at); }

static void weigh(struct note *note, double weight) {
    note->subject = 0;
    note->weight = weight;
}

static void note_pages(struct diagnosis *diagnosis, const struct timeline *timeline, const struct suspects *suspects) {
    const char *unit = step_unit_name(describe_step(diagnosis, timeline, &suspects->stretch));
    struct movement touched = movement_of(timeline, suspects, first_touched_of);
    struct movement files = movement_of(timeline, suspects, files_of);
    double untouched_at_first = touched.gain - touched.last;
    if (touched.keeps_rising && MIN(touched.gain, untouched_at_first) >= NOTEWORTHY_GAIN &&
        movement_of(timeline, suspects, touched_of).gain >= NOTEWORTHY_GAIN) {
        weigh(diagnosis_add_note(
                  diagnosis, NOTE_FIRST_TOUCH, false,
                  "resident memory rises by %s per %s as memory that was allocated earlier is first written "
                  "to. That is not a leak, and it ends after at most %s more",
                  text_size(touched.rate).text, unit, text_size(MAX(-touched.last, 0)).text),
              touched.rate);
    }
    if (files.keeps_rising && files.gain >= NOTEWORTHY_GAIN) {
        weigh(diagnosis_add_note(diagnosis, NOTE_MAPPED_FILES, false,
                                 "resident memory rises by %s per %s as the pages of mapped files are read, %s in all. "
                                 "That is not a leak: the kernel drops them when it needs the room",
                                 text_size(files.rate).text, unit, text_size(files.gain).text),
              files.rate);
    }
}

static void note_free_space(struct diagnosis *diagnosis, const struct timeline *timeline,
                            const struct suspects *suspects) {
    double kept = movement_of(timeline, suspects, kept_free_of).last;
    if (kept < LARGE_TOTAL || kept * UNEXPLAINED_SHARE < movement_of(timeline, suspects, resident_of).last) return;
    weigh(diagnosis_add_note(
              diagnosis, NOTE_FREE_SPACE, false,
              "%s of resident memory has been freed, and malloc keeps it for reuse. If the job does not need "
              "so much again, call ctypes.CDLL(None).malloc_trim(0) after it is freed. MALLOC_ARENA_MAX=2 "
              "stops each thread from keeping its own",
              text_size(kept).text),
          kept);
}

void gauge_trends_note_look_alikes(struct diagnosis *diagnosis, const struct timeline *timeline,
                                   const struct suspects *suspects) {
    struct movement resident = movement_of(timeline, suspects, resident_of);
    struct movement fragments = movement_of(timeline, suspects, malloc_free_of);
    struct movement copied = movement_of(timeline, suspects, unshared_of);
    if (resident.keeps_rising && MIN(resident.gain, fragments.gain) >= NOTEWORTHY_GAIN &&
        fragments.last * 2 > resident.gain && MIN(fragments.rate, resident.rate - suspects->rate) * 2 > resident.rate) {
        struct note *note = diagnosis_add_note(
            diagnosis, NOTE_FRAGMENTATION, false,
            "resident memory rises by %s per step and live bytes by %s. The rest is fragmentation, not a leak: malloc "
            "has %s of freed blocks that it neither reuses nor gives back. Try MALLOC_MMAP_THRESHOLD_=65536, "
            "malloc_trim(0) now and then, or jemalloc",
            text_size(resident.rate).text, text_size(suspects->kept_rate).text, text_size(fragments.last).text);
        weigh(note, resident.rate);
    } else {
        note_free_space(diagnosis, timeline, suspects);
    }
    note_pages(diagnosis, timeline, suspects);
    /* A snapshot shares every page again for a while, so only the usual rate can be trusted. */
    if (copied.usual_rate * copied.steps >= NOTEWORTHY_GAIN) {
        struct note *note = diagnosis_add_note(
            diagnosis, NOTE_COPY_ON_WRITE, false,
            "private pages grow by %s per step through copy-on-write, %s in %.0f steps. That is not a leak, and it "
            "ends when all that the fork shared is copied. A page is copied when the worker or its parent writes to "
            "it, "
            "and even reading a Python object writes its count, so keep a large dataset in a tensor or an array",
            text_size(copied.usual_rate).text, text_size(copied.usual_rate * copied.steps).text, copied.steps);
        weigh(note, copied.usual_rate);
    }
}

static double unexplained_of(struct figures at) { return (double)at.books->parts[PART_UNEXPLAINED]; }

/* An allocator that gives pages back now and then hides the trend of what it holds, but not that of both its peaks and
 * its floor. */
struct suspect gauge_trends_untracked_swings(const struct timeline *timeline, const struct suspects *suspects) {
    series points = {0};
    read_series(timeline, suspects, unexplained_of, &points);
    struct swing swing = rise_of_swings(points.items, points.count);
    vec_free(&points);
    if (swing.gain < 2 * NOTEWORTHY_GAIN) return (struct suspect){0};
    return (struct suspect){.rate = swing.gain / swing.steps, .gained = swing.gain};
}

static struct lead *lead_for_processes(struct diagnosis *diagnosis, const struct timeline *timeline,
                                       const struct suspects *suspects, struct reading *reading) {
    struct lead *best = NULL;
    vec_each(struct lead, lead, &reading->leads) {
        if (lead->spawning_rate > (best ? best->spawning_rate : 0)) best = lead;
    }
    /* Their pipes have gone to whatever keeps them running. */
    vec_each(struct lead, lead, &reading->leads) {
        if (best && finding_handle_rate(&lead->finding) > 0 &&
            finding_user_line(&lead->finding).line == finding_user_line(&best->finding).line)
            return lead;
    }
    if (best) return best;
    struct lead lead = {.finding = {.kind = KIND_GROWTH}};
    vec_each(const struct suspect, suspect, &suspects->list) {
        if (causes_site_starts_process(timeline, suspect->site)) lead.site = suspect->site;
    }
    describe_site(diagnosis, timeline, lead.site, &lead.finding);
    lead.finding.fingerprint = lead.finding.site_key;
    vec_push(&reading->leads, lead);
    return vec_last(&reading->leads);
}

/* A loop that starts a crew of workers is over long before the job is. A DataLoader starts its own crew in one step. */
static bool only_sets_up(const struct timeline *timeline, const struct suspects *suspects) {
    const struct sample *first = &timeline->samples.items[suspects->stretch.samples.items[0]];
    const struct sample *last = &timeline->samples.items[*vec_last(&suspects->stretch.samples)];
    vec_each(const struct suspect, suspect, &suspects->list) {
        uint32_t innermost = timeline->frames.items[timeline->sites.items[suspect->site].frame].location;
        if (text_ends_with(names_get(&timeline->names, timeline->locations.items[innermost].file), "/dataloader.py"))
            return false;
    }
    return last->clock >= CLOCK_LOOP &&
           vec_last(&timeline->samples)->milliseconds - last->milliseconds >= last->milliseconds - first->milliseconds;
}

const struct suspects *gauge_trends_find_spawner(const struct timeline *timeline, const trends *all, uint32_t step) {
    const struct suspects *of_step = NULL;
    vec_each(const struct suspects, suspects, all) {
        if (suspects->stretch.is_run || suspects->stretch.turns < STEPS_TO_JUDGE) continue;
        if (suspects->stretch.clock == step) of_step = suspects;
        vec_each(const struct suspect, suspect, &suspects->list) {
            if (causes_site_starts_process(timeline, suspect->site) && !suspects->stretch.is_followed) return suspects;
        }
    }
    return of_step;
}

void gauge_trends_count_processes(struct diagnosis *diagnosis, const struct timeline *timeline,
                                  const struct suspects *suspects, struct reading *reading) {
    struct movement pile = movement_of(timeline, suspects, descendants_of);
    if (!pile.keeps_rising || pile.gain < FEWEST_PILED_PROCESSES || only_sets_up(timeline, suspects)) return;
    double size = 0;
    vec_each(const struct gauge, gauge, &timeline->gauges)
        size = gauge->descendant_size ? (double)gauge->descendant_size : size;
    struct finding *finding = &lead_for_processes(diagnosis, timeline, suspects, reading)->finding;
    finding->pile_rates[RESOURCE_PROCESSES] = pile.rate;
    finding->rate += pile.rate * size;
    finding->bytes += pile.last * size;
    if (size > 0)
        finding_add_remark(finding,
                           diagnosis_format(diagnosis,
                                            "the rate includes %s of private memory for each of %.0f child processes",
                                            text_size(size).text, pile.last));
}
