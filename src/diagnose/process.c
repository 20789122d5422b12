#include "diagnose/process.h"

#include <stdlib.h>

#include "diagnose/describe.h"
#include "diagnose/evidence.h"
#include "record/facts.h"

#define LARGE_TOTAL (64.0 * MIB)
/* Smaller growth than this is not even worth a note. */
#define NOTEWORTHY_RATE (1.0 * KIB)

struct case_file {
    struct diagnosis *diagnosis;
    const struct timeline *timeline;
    double min_rate;
    struct step step;
    struct suspects suspects;
};

/* What one snapshot makes of the suspects. */
struct reading {
    VEC(struct finding) findings;
    VEC(double) unexplained;
    double explained_rate;
};

static struct step step_of(struct diagnosis *diagnosis, const struct timeline *timeline,
                           const struct stretch *stretch) {
    static const char *const sources[] = {"none", "explicit", "optimizer", "seconds", "loop"};
    const struct clock *clock = &timeline->clocks.items[stretch->clock];
    return (struct step){sources[clock->kind], stretch->steps, describe_location(diagnosis, timeline, clock->location)};
}

static bool calibration_failed(const struct timeline *timeline) {
    return timeline_fact(timeline, FACT_TORCH)[0] && !text_equal(timeline_fact(timeline, FACT_CALIBRATION), CALIBRATED);
}

/* The whole run overrules one moment: a cycle whose site does not keep rising was freed by a collection after all. */
static void reconcile(const struct case_file *file, struct cause *cause) {
    vec_each(const struct suspect, suspect, &file->suspects.list) {
        if (suspect->site != cause->site || cause->kind != KIND_UNBREAKABLE_CYCLE) continue;
        if (suspect->collected > suspect->gained && suspect->kept_rate * 4 < suspect->rate)
            cause->kind = KIND_COLLECTABLE_CYCLE;
    }
}

static void add_finding(struct reading *reading, const struct finding *finding) {
    vec_each(struct finding, same, &reading->findings) {
        if (same->fingerprint != finding->fingerprint) continue;
        same->rate += finding->rate;
        same->bytes += finding->bytes;
        return;
    }
    vec_push(&reading->findings, *finding);
}

/* Without PyTorch's layout the counts of its objects are not known, so "dead" would be a guess. Python's own blocks
 * rest on free lists where nothing seems to point to them. */
static bool can_be_trusted(const struct case_file *file, const struct cause *cause) {
    if (cause->kind == KIND_NATIVE_LEAK && cause->pooled_rate * 2 > cause->rate && cause->rate < file->min_rate)
        return false;
    return cause->fate == FATE_ALIVE || !calibration_failed(file->timeline);
}

static void read_snapshot(const struct case_file *file, const struct graph *graph, struct reading *out) {
    struct analysis analysis;
    struct causes causes;
    analysis_run(graph, file->timeline, &analysis);
    causes_find(&analysis, &file->suspects, &causes);
    vec_resize(&out->unexplained, causes.unexplained.count);
    for (size_t i = 0; i < causes.unexplained.count; i++) out->unexplained.items[i] = causes.unexplained.items[i];
    vec_each(struct cause, cause, &causes.list) {
        if (!can_be_trusted(file, cause)) {
            for (size_t i = 0; i < file->suspects.list.count; i++) {
                if (file->suspects.list.items[i].site == cause->site) out->unexplained.items[i] = 1;
            }
        } else if (cause->rate * 8 >= SMALLEST_RATE) {
            struct finding finding;
            reconcile(file, cause);
            evidence_present(file->diagnosis, &analysis, &causes, cause, &finding);
            finding.proved &= !calibration_failed(file->timeline);
            add_finding(out, &finding);
            out->explained_rate += cause->rate;
        }
    }
    causes_free(&causes);
    analysis_free(&analysis);
}

static void free_reading(struct reading *reading) {
    vec_free(&reading->findings);
    vec_free(&reading->unexplained);
}

/* The newest snapshot is best, unless a collection had just emptied it or its holder was already gone. */
static struct reading best_reading(const struct case_file *file, struct snapshots snapshots) {
    struct reading best = {0};
    struct graph graph;
    for (size_t age = 0;
         best.explained_rate * 2 < file->suspects.rate && snapshots.load(snapshots.context, age, &graph); age++) {
        struct reading reading = {0};
        read_snapshot(file, &graph, &reading);
        graph_free(&graph);
        bool better = age == 0 || reading.explained_rate > best.explained_rate;
        free_reading(better ? &best : &reading);
        if (better) best = reading;
    }
    return best;
}

static name_id place_of(struct diagnosis *diagnosis, const struct finding *finding) {
    struct source_line line = finding_user_line(finding);
    if (!line.file) return diagnosis_format(diagnosis, "outside Python code");
    return diagnosis_format(diagnosis, "at %s:%u", text_after_last(diagnosis_text(diagnosis, line.file), '/'),
                            line.line);
}

static void note_small(struct diagnosis *diagnosis, const struct finding *finding) {
    const struct hop *holder = finding_holder(finding);
    name_id place = place_of(diagnosis, finding);
    bool growth = finding->kind == KIND_GROWTH;
    name_id message = diagnosis_format(
        diagnosis, "%s%s %s %s per step, allocated %s; that is below --min-rate", growth ? "" : "a cycle through ",
        diagnosis_text(diagnosis, growth && holder ? holder->via : finding->path[0].name),
        growth ? "gains" : "leaves the collector", text_size(finding->rate).text, diagnosis_text(diagnosis, place));
    diagnosis_add_note(diagnosis, growth ? "small-growth" : "small-cycle", false, message);
}

static void file_finding(const struct case_file *file, struct finding finding) {
    struct diagnosis *diagnosis = file->diagnosis;
    bool needs_size = finding.kind == KIND_GROWTH || finding.kind == KIND_COLLECTABLE_CYCLE;
    if (needs_size && finding.rate < file->min_rate && finding.bytes < LARGE_TOTAL) {
        if (finding.rate >= NOTEWORTHY_RATE) note_small(diagnosis, &finding);
        return;
    }
    if (finding.rate < SMALLEST_RATE) return;
    const char *rank = timeline_fact(file->timeline, FACT_RANK);
    struct process_id process = {names_add(&diagnosis->names, timeline_fact(file->timeline, FACT_HOST)),
                                 strtol(timeline_fact(file->timeline, FACT_PID), NULL, 10),
                                 rank[0] ? strtol(rank, NULL, 10) : -1};
    finding.step = file->step;
    vec_push(&finding.processes, process);
    vec_push(&diagnosis->findings, finding);
}

static void note_unexplained(const struct case_file *file, const struct reading *reading) {
    double rate = 0;
    double gained = 0;
    double largest = 0;
    uint32_t site = 0;
    for (size_t i = 0; i < file->suspects.list.count; i++) {
        const struct suspect *suspect = &file->suspects.list.items[i];
        double share = reading->unexplained.count ? reading->unexplained.items[i] : 1;
        /* A pile of several steps counts whether or not a collection has since thinned it. */
        double part = share * (!reading->unexplained.count && suspect->peak >= 2 * STEPS_TO_RECUR * suspect->rate
                                   ? suspect->rate
                                   : suspect->kept_rate);
        rate += part;
        gained += part > 0 ? share * suspect->gained : 0;
        if (part > largest) site = suspect->site;
        if (part > largest) largest = part;
    }
    const char *problem = timeline_fact(file->timeline, FACT_SNAPSHOT_PROBLEM);
    bool snapshot_failed = !reading->unexplained.count && problem[0] && rate >= SMALLEST_RATE;
    if (!snapshot_failed &&
        ((rate < file->min_rate && gained < LARGE_TOTAL) || rate < SMALLEST_RATE || rate * 4 < reading->explained_rate))
        return;
    struct finding where = {0};
    describe_site(file->diagnosis, file->timeline, site, &where);
    name_id place = place_of(file->diagnosis, &where);
    const char *why = reading->unexplained.count ? "no holder could be established"
                      : problem[0]               ? "the snapshot failed: "
                                                 : "no snapshot of it was finished; run the job for longer";
    diagnosis_add_note(file->diagnosis, "unexplained-growth", true,
                       diagnosis_format(file->diagnosis,
                                        "memory grows by %s per step, most of it allocated %s, but %s%s",
                                        text_size(rate).text, diagnosis_text(file->diagnosis, place), why,
                                        reading->unexplained.count ? "" : problem));
}

static void diagnose_stretch(struct case_file *file, const struct stretch *stretch, struct snapshots snapshots) {
    file->step = step_of(file->diagnosis, file->timeline, stretch);
    suspects_find(file->timeline, stretch, &file->suspects);
    if (file->suspects.rate >= SMALLEST_RATE) {
        struct reading reading = best_reading(file, snapshots);
        vec_each(const struct finding, finding, &reading.findings) file_finding(file, *finding);
        note_unexplained(file, &reading);
        free_reading(&reading);
    }
    if (file->suspects.arena_rate >= file->min_rate && file->suspects.arena_rate >= DEFAULT_MIN_RATE &&
        timeline_fact(file->timeline, FACT_SMALL_OBJECTS)[0]) {
        diagnosis_add_note(file->diagnosis, "unexplained-growth", true,
                           diagnosis_format(file->diagnosis,
                                            "Python's small objects grow by %s per step, and cannot be tracked under "
                                            "this allocator; unset PYTHONMALLOC and leave tracemalloc off",
                                            text_size(file->suspects.arena_rate).text));
    }
    suspects_free(&file->suspects);
}

static void note_blind_spots(struct diagnosis *diagnosis, const struct timeline *timeline) {
    if (calibration_failed(timeline)) {
        const char *why = timeline_fact(timeline, FACT_CALIBRATION);
        diagnosis_add_note(diagnosis, "calibration-failed", true,
                           diagnosis_format(diagnosis,
                                            "the layout of PyTorch %s could not be measured (%s), so cycles and lost "
                                            "references cannot be told apart, and paths through C++ are guesses",
                                            timeline_fact(timeline, FACT_TORCH),
                                            why[0] ? why : "the process ended meanwhile"));
    }
    const char *device = timeline_fact(timeline, FACT_UNSEEN_DEVICE);
    if (device[0])
        diagnosis_add_note(
            diagnosis, "unseen-device", true,
            diagnosis_format(diagnosis, "the job uses %s, and Stanch counts only the host's memory", device));
}

struct step process_diagnose(struct diagnosis *diagnosis, const struct timeline *timeline, struct snapshots snapshots,
                             double min_rate, bool *judged) {
    struct stretches stretches;
    stretches_choose(timeline, STEPS_TO_JUDGE, &stretches);
    *judged = stretches.count > 0;
    struct case_file file = {.diagnosis = diagnosis, .timeline = timeline, .min_rate = min_rate};
    for (size_t i = 0; i < stretches.count; i++) diagnose_stretch(&file, &stretches.items[i], snapshots);
    note_blind_spots(diagnosis, timeline);
    return step_of(diagnosis, timeline, *judged ? &stretches.items[0] : &stretches.nearest);
}
