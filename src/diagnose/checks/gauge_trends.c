#include "diagnose/checks/gauge_trends.h"

#include <sys/param.h>

#include "diagnose/explain/describe.h"
#include "diagnose/holders/causes.h"
#include "trend/rise.h"

static void read_series(const struct timeline *timeline, const struct suspects *suspects,
                        double (*value_of)(const struct gauge *), series *out) {
    size_t passed = 0;
    vec_each(const struct gauge, gauge, &timeline->gauges) {
        size_t before = passed;
        while (passed < suspects->stretch.samples.count && suspects->stretch.samples.items[passed] < gauge->samples)
            passed++;
        if (passed > before) vec_push(out, (struct point){suspects->stretch.steps.items[passed - 1], value_of(gauge)});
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
                                   double (*value_of)(const struct gauge *)) {
    series points = {0};
    read_series(timeline, suspects, value_of, &points);
    struct movement movement = {0};
    struct rise rise;
    if (points.count >= RISE_FEWEST_POINTS) {
        movement.last = vec_last(&points)->bytes;
        movement.gain = movement.last - points.items[0].bytes;
        movement.usual_rate = rise_median_slope(points.items, points.count);
        movement.steps = vec_last(&points)->step - points.items[0].step;
        movement.keeps_rising = rise_find(points.items, points.count, 0, &rise);
        movement.rate = movement.keeps_rising ? rise.rate : rise_slope(points.items, points.count);
    }
    vec_free(&points);
    return movement;
}

static double resident_of(const struct gauge *gauge) { return (double)gauge->resident; }
static double malloc_free_of(const struct gauge *gauge) { return (double)gauge->malloc_free; }
static double unshared_of(const struct gauge *gauge) { return -(double)gauge->shared; }
static double descendants_of(const struct gauge *gauge) { return gauge->descendants; }

void gauge_trends_note_look_alikes(struct diagnosis *diagnosis, const struct timeline *timeline,
                                   const struct suspects *suspects) {
    struct movement resident = movement_of(timeline, suspects, resident_of);
    struct movement fragments = movement_of(timeline, suspects, malloc_free_of);
    struct movement copied = movement_of(timeline, suspects, unshared_of);
    if (resident.keeps_rising && MIN(resident.gain, fragments.gain) >= NOTEWORTHY_GAIN &&
        MIN(fragments.rate, resident.rate - suspects->rate) * 2 > resident.rate) {
        struct note *note = diagnosis_add_note(
            diagnosis, NOTE_FRAGMENTATION, false,
            "resident memory rises by %s per step and live bytes by %s. The rest is fragmentation, not a leak: malloc "
            "has %s of freed blocks that it neither reuses nor gives back. Try MALLOC_MMAP_THRESHOLD_=65536, "
            "malloc_trim(0) now and then, or jemalloc",
            text_size(resident.rate).text, text_size(suspects->kept_rate).text, text_size(fragments.last).text);
        note->subject = 0;
        note->weight = resident.rate;
    }
    /* A snapshot shares every page again for a while, so only the usual rate can be trusted. */
    if (copied.usual_rate * copied.steps >= NOTEWORTHY_GAIN) {
        struct note *note = diagnosis_add_note(
            diagnosis, NOTE_COPY_ON_WRITE, false,
            "private pages grow by %s per step through copy-on-write, %s in %.0f steps. That is not a leak, and it "
            "ends when all that the fork shared is copied. A page is copied when the worker or its parent writes to "
            "it, "
            "and even reading a Python object writes its count, so keep a large dataset in a tensor or an array",
            text_size(copied.usual_rate).text, text_size(copied.usual_rate * copied.steps).text, copied.steps);
        note->subject = 0;
        note->weight = copied.usual_rate;
    }
}

static struct lead *lead_for_processes(struct diagnosis *diagnosis, const struct timeline *timeline,
                                       const struct suspects *suspects, struct reading *reading) {
    struct lead *best = NULL;
    vec_each(struct lead, lead, &reading->leads) {
        if (lead->spawning_rate > (best ? best->spawning_rate : 0)) best = lead;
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
    finding->process_rate = pile.rate;
    finding->rate += pile.rate * size;
    finding->bytes += pile.last * size;
    finding_add_remark(finding, diagnosis_format(diagnosis,
                                                 "child processes pile up, %.2g per step and %.0f by the end; the rate "
                                                 "includes %s of private memory for each",
                                                 pile.rate, pile.last, text_size(size).text));
    finding->advice = diagnosis_format(
        diagnosis, "processes are started again and again, and never end. Start them once and reuse them, or end each: "
                   "let go of a DataLoader's iterator, close a Pool, or call terminate() and join()");
}
