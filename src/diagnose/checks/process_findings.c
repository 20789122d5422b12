#include "diagnose/checks/process_findings.h"

#include "diagnose/checks/charts.h"
#include "diagnose/checks/containment.h"
#include "diagnose/checks/fork_hazard.h"
#include "diagnose/checks/gauge_trends.h"
#include "diagnose/checks/open_scopes.h"
#include "diagnose/checks/reserved_growth.h"
#include "diagnose/explain/describe.h"
#include "diagnose/holders/positions.h"
#include "record/facts.h"
#include "record/failure.h"
#include "trend/interludes.h"

struct case_file {
    struct diagnosis *diagnosis;
    const struct timeline *timeline;
    struct thresholds least;
    const struct stretch *stretch;
    bool is_body;
    struct step step;
    struct suspects suspects;
    struct reading reading;
};

static void note_small(struct diagnosis *diagnosis, const struct finding *finding) {
    const struct hop *holder = finding_holder(finding);
    name_id place = finding_place(diagnosis, finding);
    bool growth = finding->kind == KIND_GROWTH;
    struct note *note = diagnosis_add_note(
        diagnosis, growth ? NOTE_SMALL_GROWTH : NOTE_SMALL_CYCLE, false,
        "%s%s %s %s per step, allocated %s; that is below --min-rate", growth ? "" : "a cycle through ",
        diagnosis_text(diagnosis, growth && holder ? holder->via : finding->path[0].name),
        growth ? "gains" : "leaves the collector", text_size(finding->rate).text, diagnosis_text(diagnosis, place));
    note->subject = finding->fingerprint;
    note->weight = finding->rate;
}

static bool keeps_history(const struct finding *finding) {
    for (size_t i = 0; i < finding->hop_count; i++) {
        if (finding->path[i].traits & IS_AUTOGRAD) return true;
    }
    return false;
}

/* Descriptors and processes run out long before their bytes matter. A loop that has ended may well have been meant to
 * keep its results, but not their history. */
static void file_finding(const struct case_file *file, struct finding finding) {
    bool needs_size = kind_may_be_benign(finding.kind);
    if (file->stretch->is_interlude && needs_size && (finding.kind != KIND_GROWTH || !keeps_history(&finding))) return;
    double least = finding.kind == KIND_GROWTH ? file->least.growth : file->least.collectable;
    bool scarce = finding.descriptor_rate > 0 || finding.process_rate > 0;
    /* Beside a leak, a stale pointer to a few of its blocks can pass for a second holder. */
    if (!finding.proved && file->reading.leads.count > 1 && least < file->least.unexplained)
        least = file->least.unexplained;
    if (needs_size && !scarce && finding.rate < least && finding.bytes + finding.given_back < LARGE_TOTAL) {
        if (finding.rate >= NOTEWORTHY_RATE) note_small(file->diagnosis, &finding);
        return;
    }
    finding.step = file->step;
    if (finding.rate >= SMALLEST_RATE && finding.rate > file->least.others)
        vec_push(&file->diagnosis->findings, finding);
}

static void note_unexplained(const struct case_file *file, const struct snapshots *snapshots) {
    const struct reading *reading = &file->reading;
    bool has_snapshot = reading->unexplained.count > 0;
    double rate = 0;
    double gained = 0;
    double largest = 0;
    uint32_t site = 0;
    for (size_t i = 0; i < file->suspects.list.count; i++) {
        const struct suspect *suspect = &file->suspects.list.items[i];
        double share = has_snapshot ? reading->unexplained.items[i] : 1;
        /* A pile of several steps counts whether or not a collection has since thinned it. */
        bool piled_up = !has_snapshot && suspect->peak >= 2 * STEPS_TO_RECUR * suspect->rate;
        double part = share * (piled_up || suspect->contained > suspect->gained ? suspect->rate : suspect->kept_rate);
        rate += part;
        gained += part > 0 ? share * suspect->gained : 0;
        if (part > largest) site = suspect->site;
        if (part > largest) largest = part;
    }
    const char *problem = has_snapshot ? "" : snapshots->problem;
    bool matters = ((rate >= file->least.growth && rate >= file->least.unexplained) || gained >= LARGE_TOTAL) &&
                   rate * UNEXPLAINED_SHARE >= reading->explained_rate;
    if (rate < SMALLEST_RATE || !(matters || (problem[0] && rate >= NOTEWORTHY_RATE))) return;
    struct finding where = {0};
    describe_site(file->diagnosis, file->timeline, site, &where);
    name_id place = finding_place(file->diagnosis, &where);
    const char *why = problem[0] ? "the snapshot failed: "
                      : snapshots->were_discarded
                          ? "its large snapshots were deleted after a clean run; give this --min-rate to `stanch run`"
                          : "no snapshot of it was finished; run the job for longer";
    struct note *note = diagnosis_add_note(file->diagnosis, NOTE_UNEXPLAINED_GROWTH, true,
                                           "memory grows by %s per step, most of it allocated %s, but %s%s",
                                           text_size(rate).text, diagnosis_text(file->diagnosis, place),
                                           has_snapshot ? "no holder could be established" : why, problem);
    note->subject = where.site_key;
    note->weight = rate;
}

static void note_doubtful_replacement(const struct case_file *file) {
    double rate = file->suspects.doubtful_rate;
    if (rate < SMALLEST_RATE || rate < file->least.growth || rate < file->least.unexplained) return;
    diagnosis_add_note(file->diagnosis, NOTE_UNEXPLAINED_GROWTH, true,
                       "new memory grows by %s per step while memory from before the watch is freed, and the two match "
                       "too poorly to tell a full buffer from a leak; watch for longer, or from the start",
                       text_size(rate).text);
}

static void note_untracked_objects(const struct case_file *file) {
    double rate = file->suspects.unseen_rate;
    if (rate < file->least.growth || rate < DEFAULT_MIN_RATE || rate < UNTRACKED_FACTOR * file->suspects.pooled_rate)
        return;
    const char *why = timeline_fact(file->timeline, FACT_SMALL_OBJECTS)[0]
                          ? "cannot be tracked under this allocator; unset PYTHONMALLOC and leave tracemalloc off"
                          : "were not tracked for long enough to say whose they are; run the job for longer";
    diagnosis_add_note(file->diagnosis, NOTE_UNEXPLAINED_GROWTH, true,
                       "Python's small objects grow by %s per step, and %s", text_size(rate).text, why);
}

/* The body of the run is always drawn, and another stretch only for its findings. */
static void add_charts(const struct case_file *file, size_t first_finding) {
    double rate = 0;
    for (size_t i = first_finding; i < file->diagnosis->findings.count; i++)
        rate += file->diagnosis->findings.items[i].rate;
    double explained = file->reading.explained_rate;
    if (rate > 0 || file->is_body)
        charts_add(file->diagnosis, file->timeline, file->stretch, &file->suspects, &file->reading,
                   rate < explained ? rate / explained : explained > 0);
}

/* Returns the rate of all its suspects. */
static double diagnose_stretch(struct case_file file, const struct snapshots *snapshots) {
    file.step = describe_step(file.diagnosis, file.timeline, file.stretch);
    suspects_find(file.timeline, file.stretch, &file.suspects);
    double rate = file.suspects.rate;
    if (rate >= SMALLEST_RATE) reading_take(file.diagnosis, file.timeline, &file.suspects, snapshots, &file.reading);
    if (!file.stretch->is_interlude) {
        note_unexplained(&file, snapshots);
        note_doubtful_replacement(&file);
        note_untracked_objects(&file);
        gauge_trends_note_look_alikes(file.diagnosis, file.timeline, &file.suspects);
        gauge_trends_count_processes(file.diagnosis, file.timeline, &file.suspects, &file.reading);
        reserved_explain(file.diagnosis, file.timeline, &file.suspects, file.least.growth, &file.reading);
        fork_hazard_find(file.diagnosis, file.timeline, &file.reading, file.step);
    }
    size_t first_finding = file.diagnosis->findings.count;
    vec_each(const struct lead, lead, &file.reading.leads) file_finding(&file, lead->finding);
    add_charts(&file, first_finding);
    reading_free(&file.reading);
    suspects_free(&file.suspects);
    return rate;
}

static void note_missed_steps(struct diagnosis *diagnosis, const struct timeline *timeline,
                              const struct stretches *stretches) {
    if (!timeline_fact(timeline, FACT_TOO_MANY_STACKS)[0] || !stretches_end_early(timeline, stretches)) return;
    diagnosis_add_note(diagnosis, NOTE_TOO_MANY_STACKS, true,
                       "the job has more different stacks than Stanch has room for, so the steps of a later loop may "
                       "have been missed; mark them with stanch.step()");
}

static void note_blind_spots(struct diagnosis *diagnosis, const struct timeline *timeline) {
    if (reading_lacks_calibration(timeline)) {
        const char *why = timeline_fact(timeline, FACT_CALIBRATION);
        diagnosis_add_note(diagnosis, NOTE_CALIBRATION_FAILED, true,
                           "the layout of PyTorch %s could not be measured (%s), so cycles and lost references "
                           "cannot be told apart, and paths through C++ are guesses",
                           timeline_fact(timeline, FACT_TORCH), why[0] ? why : "the process ended meanwhile");
    }
    const char *stopped = timeline_fact(timeline, FACT_CHILD_STOPPED);
    if (stopped[0])
        diagnosis_add_note(diagnosis, NOTE_AGENT_STOPPED, true, "Stanch stopped watching process %s", stopped);
    const char *device = timeline_fact(timeline, FACT_UNSEEN_DEVICE);
    if (device[0])
        diagnosis_add_note(diagnosis, NOTE_UNSEEN_DEVICE, true,
                           "the job uses %s, whose device memory Stanch cannot count", device);
    const char *allocator = timeline_fact(timeline, FACT_UNSEEN_NEW);
    if (allocator[0])
        diagnosis_add_note(diagnosis, NOTE_UNSEEN_ALLOCATOR, true,
                           "what C++ allocates with new comes from %s, where Stanch cannot count it or follow its "
                           "pointers; run without that allocator",
                           allocator);
    if (timeline_fact(timeline, FACT_UNSEEN_CAPTURE)[0])
        diagnosis_add_note(diagnosis, NOTE_UNSEEN_CAPTURE, true,
                           "a CUDA graph capture failed, and in this build of PyTorch Stanch cannot see whether the "
                           "allocator was told; if it was not, freed memory may never be used again");
}

/* A job that runs out of memory in its first step has only the loops that set it up, and those were meant to fill. */
static bool ended_before_failure(const struct timeline *timeline, const struct stretch *stretch) {
    struct failure failure = failure_read(timeline);
    if (!failure.size || stretch->clock < CLOCK_LOOP || failure_is_inside(&failure, stretch->clock)) return false;
    uint64_t last_work = 0;
    vec_each(const struct tick, tick, &timeline->ticks)
        last_work = tick->clock == stretch->clock ? tick->work : last_work;
    return last_work <= failure.work;
}

static void find_open_scopes(struct diagnosis *diagnosis, const struct timeline *timeline,
                             const struct stretches *stretches) {
    const struct stretch *main = stretches->count ? &stretches->items[0] : &stretches->nearest;
    size_t first_finding = diagnosis->findings.count;
    open_scopes_find(diagnosis, timeline, main);
    struct stretch stretch = open_scopes_stretch(timeline, *main);
    if (diagnosis->findings.count == first_finding || (stretches->count && stretch.clock == main->clock)) return;
    struct suspects steps = {0};
    suspects_select_samples(timeline, &stretch, &steps);
    charts_add(diagnosis, timeline, &stretch, &steps, NULL, 0);
    suspects_free(&steps);
}

void process_diagnose(struct diagnosis *diagnosis, const struct timeline *timeline, const struct snapshots *snapshots,
                      struct thresholds least, struct process *process) {
    size_t first_finding = diagnosis->findings.count;
    size_t first_chart = diagnosis->charts.count;
    struct stretches stretches;
    stretches_choose(timeline, STEPS_TO_JUDGE, &stretches);
    for (size_t i = 0; i < stretches.count; i++)
        stretches.items[i].is_interlude = ended_before_failure(timeline, &stretches.items[i]);
    process->judged = stretches.count > 0 && !stretches.items[0].is_interlude;
    process->step = describe_step(diagnosis, timeline, process->judged ? &stretches.items[0] : &stretches.nearest);
    /* A job that was killed will not run longer. What its snapshot shows is worth having, though never a clean verdict.
     */
    bool killed = !timeline_fact(timeline, FACT_EXITED)[0];
    if (!stretches.count && killed && snapshots->count) stretches_choose(timeline, STEPS_TO_SNAPSHOT, &stretches);

    struct case_file file = {.diagnosis = diagnosis, .timeline = timeline, .least = least};
    for (file.stretch = stretches.items; file.stretch < stretches.items + stretches.count; file.stretch++) {
        file.is_body = file.stretch == stretches.items;
        process->rate = diagnose_stretch(file, snapshots);
    }
    struct stretch interlude;
    file.stretch = &interlude;
    file.is_body = false;
    if (stretches.count && snapshots->count && interludes_find(timeline, &stretches.items[0], &interlude))
        diagnose_stretch(file, snapshots);
    find_open_scopes(diagnosis, timeline, &stretches);
    containment_explain(diagnosis, timeline, first_finding);
    charts_set_rates(diagnosis, first_chart, first_finding);
    if (process->step.source != CLOCK_EXPLICIT) note_missed_steps(diagnosis, timeline, &stretches);
    note_blind_spots(diagnosis, timeline);
}
