#include "diagnose/checks/process_findings.h"

#include <string.h>
#include <sys/param.h>

#include "diagnose/checks/charts.h"
#include "diagnose/checks/containment.h"
#include "diagnose/checks/fork_hazard.h"
#include "diagnose/checks/gauge_trends.h"
#include "diagnose/checks/open_scopes.h"
#include "diagnose/checks/outcomes.h"
#include "diagnose/checks/piles.h"
#include "diagnose/checks/reserved_growth.h"
#include "diagnose/explain/describe.h"
#include "record/facts.h"
#include "record/failure.h"

static void note_unexplained(const struct trial *trial, const struct snapshots *snapshots) {
    const struct reading *reading = trial->reading;
    bool has_snapshot = reading->unexplained.count > 0;
    double rate = 0;
    double gained = 0;
    double largest = 0;
    const struct suspect *first = NULL;
    vec_each(const struct suspect, suspect, &trial->suspects->list) {
        double share = has_snapshot ? reading->unexplained.items[suspect - trial->suspects->list.items] : 1;
        /* A pile of several steps counts whether or not a collection has since thinned it. */
        bool piled_up = !has_snapshot && suspect->peak >= 2 * STEPS_TO_RECUR * suspect->rate;
        double part = share * (piled_up || suspect->contained > suspect->gained ? suspect->rate : suspect->kept_rate);
        if (part <= 0 || outcomes_is_settled(trial, suspect)) continue;
        rate += part;
        gained += share * suspect->gained;
        if (part > largest) first = suspect;
        largest = MAX(largest, part);
    }
    if (!first) return;
    const char *problem = has_snapshot ? "" : snapshots->problem;
    bool is_large = rate >= MAX(MAX(trial->least.growth, trial->least.unexplained), (double)SMALLEST_RATE) ||
                    gained >= (first->is_rare ? SMALLEST_KEPT : LARGE_TOTAL);
    if (!(is_large && rate * UNEXPLAINED_SHARE >= reading->explained_rate) && !(problem[0] && rate >= NOTEWORTHY_RATE))
        return;
    struct finding where = {0};
    describe_site(trial->diagnosis, trial->loops->timeline, first->site, &where);
    name_id place = finding_place(trial->diagnosis, &where);
    const char *why = problem[0] ? "the snapshot failed: "
                      : snapshots->were_discarded
                          ? "its large snapshots were deleted after a clean run; give this --min-rate to `stanch run`"
                          : "no snapshot of it was finished; run the job for longer";
    struct note *note = diagnosis_add_note(
        trial->diagnosis, NOTE_UNEXPLAINED_GROWTH, true, "memory grows by %s per %s, most of it allocated %s, but %s%s",
        text_size(rate).text, step_unit_name(trial->step), diagnosis_text(trial->diagnosis, place),
        has_snapshot ? "no holder could be established" : why, problem);
    note->subject = where.site_key;
    note->weight = rate;
}

static void note_untracked_objects(const struct trial *trial) {
    double rate = trial->suspects->unseen_rate;
    if (rate < trial->least.growth || rate < DEFAULT_MIN_RATE) return;
    const char *why = timeline_fact(trial->loops->timeline, FACT_SMALL_OBJECTS)[0]
                          ? "cannot be tracked under this allocator; unset PYTHONMALLOC and leave tracemalloc off"
                          : "were not tracked for long enough to say whose they are; run the job for longer";
    diagnosis_add_note(trial->diagnosis, NOTE_UNEXPLAINED_GROWTH, true,
                       "Python's small objects grow by %s per %s, and %s", text_size(rate).text,
                       step_unit_name(trial->step), why)
        ->subject = 0;
}

/* The job's own steps are always drawn, and another stretch only for its findings. */
static void add_charts(const struct trial *trial, const struct histories *histories, size_t first_finding) {
    double rate = 0;
    for (size_t i = first_finding; i < trial->diagnosis->findings.count; i++)
        rate += trial->diagnosis->findings.items[i].rate;
    double explained = trial->reading->explained_rate;
    if (trial->diagnosis->findings.count > first_finding ||
        (trial->suspects->stretch.clock == trial->loops->step && !trial->suspects->stretch.is_run))
        charts_add(trial->diagnosis, histories, trial->suspects, trial->reading,
                   rate < explained ? rate / explained : explained > 0);
}

/* The kernel's figures are read with the job's steps, and hold for them and for the loops after them. */
static void read_gauges(const struct trial *trial, const trends *all, bool counts_processes) {
    const struct timeline *timeline = trial->loops->timeline;
    const struct stretch *stretch = &trial->suspects->stretch;
    const struct activity *clocks = trial->loops->of_clock.items;
    if (counts_processes) gauge_trends_count_processes(trial->diagnosis, timeline, trial->suspects, trial->reading);
    if (stretch->is_run || stretch->least_gain > 0 || stretch->samples.count < RISE_FEWEST_POINTS ||
        (stretch->clock != trial->loops->step &&
         clocks[stretch->clock].first_work < clocks[trial->loops->step].last_work))
        return;
    gauge_trends_note_look_alikes(trial->diagnosis, timeline, trial->suspects);
    struct suspect swings = gauge_trends_untracked_swings(timeline, trial->suspects);
    if (swings.gained > 0 && !piles_have_untracked(timeline, all)) piles_note_untracked(trial, all, &swings);
    reserved_explain(trial->diagnosis, timeline, trial->suspects, trial->least.growth, trial->reading);
}

/* It is in the job's own steps, over which a rarer loop's gain is spread. */
static void add_rates(const struct trial *trial, struct process *process) {
    const struct suspects *suspects = trial->suspects;
    const struct stretch *stretch = &suspects->stretch;
    double rate = -MIN(suspects->replaced_pooled_rate, suspects->pooled_rate) - suspects->replaced_rate;
    vec_each(const struct suspect, suspect, &suspects->list)
        rate += outcomes_is_settled(trial, suspect) ? 0 : suspect->rate;
    vec_each(const struct suspect, pile, &suspects->piles) {
        if (!resource_is_counted(trial->loops->timeline->sites.items[pile->site].resource) &&
            pile->gained >= NOTEWORTHY_GAIN)
            rate += outcomes_is_settled(trial, pile) ? 0 : pile->rate;
    }
    if (rate <= 0) return;
    const struct sample *samples = trial->loops->timeline->samples.items;
    size_t half = stretch->samples.count / 2;
    double milliseconds = (double)samples[*vec_last(&stretch->samples)].milliseconds -
                          (double)samples[stretch->samples.items[half - 1]].milliseconds;
    process->rate += rate * (double)stretch->turns / (double)MAX(stretch->turns, MAX(process->step.count, 1U));
    process->rate_per_second +=
        rate * MAX(*vec_last(&stretch->steps) - stretch->steps.items[half - 1], 0) * 1000 / MAX(milliseconds, 1);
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

/* A job that fails before its steps begin has only the loops that set it up, and those were meant to fill. */
static bool precedes_failure(const struct loops *loops, const struct stretch *stretch) {
    const struct activity *loop = &loops->of_clock.items[stretch->clock];
    struct failure failure = failure_read(loops->timeline);
    if (stretch->clock < CLOCK_LOOP || stretch->works || !loop->samples) return false;
    if (failure.size) return !failure_is_inside(&failure, stretch->clock) && loop->last_work <= failure.work;
    char line[16];
    const char *lines = timeline_fact(loops->timeline, FACT_CRASHED);
    TEXT_SET(line, " %u ",
             loops->timeline->locations.items[loops->timeline->clocks.items[stretch->clock].location].line);
    return lines[0] && !strstr(lines, line);
}

static bool runs_in_module(const struct timeline *timeline, uint32_t site, const char *function) {
    for (uint32_t frame = timeline->sites.items[site].frame, depth = 0; frame && depth < MOST_LINES;
         frame = timeline->frames.items[frame].caller, depth++) {
        const struct location *place = &timeline->locations.items[timeline->frames.items[frame].location];
        if (text_equal(names_get(&timeline->names, place->function), function) &&
            strstr(names_get(&timeline->names, place->file), "/torch/nn/modules/"))
            return true;
    }
    return false;
}

/* A loop beside the job's own that constructs, and calls no layer, is building one thing, however late in the job. */
static bool builds(const struct loops *loops, const struct suspects *suspects) {
    const struct timeline *timeline = loops->timeline;
    uint32_t clock = suspects->stretch.clock;
    if (clock == loops->step || clock < CLOCK_LOOP || !suspects->list.count ||
        !(suspects->stretch.constructs || runs_in_module(timeline, suspects_largest(suspects)->site, "__init__")))
        return false;
    for (uint32_t site = SITE_FIRST_STACK; site < timeline->sites.count; site++) {
        uint32_t around = loops_around(loops, site);
        for (int depth = 0; around && loops->of_clock.items[around].counted_by != clock && depth < DEEPEST_CLOCK;
             depth++)
            around = loops->of_clock.items[around].outer;
        if (around && runs_in_module(timeline, site, "_call_impl")) return false;
    }
    return true;
}

static void find_open_scopes(struct diagnosis *diagnosis, const struct loops *loops,
                             const struct histories *histories) {
    size_t first_finding = diagnosis->findings.count;
    struct suspects steps = {.stretch = stretches_whole(loops, open_scopes_clock(loops))};
    open_scopes_find(diagnosis, loops->timeline, &steps);
    if (diagnosis->findings.count > first_finding && steps.stretch.clock != loops->step)
        charts_add(diagnosis, histories, &steps, NULL, 0);
    stretches_free_one(&steps.stretch);
}

static bool gained_more(const void *left, const void *right) {
    return ((const struct suspects *)left)->gained > ((const struct suspects *)right)->gained;
}

static void turn_to(struct trial *trial, const struct suspects *suspects, struct reading *reading) {
    trial->suspects = suspects;
    trial->reading = reading;
    trial->step = describe_step(trial->diagnosis, trial->loops->timeline, &suspects->stretch);
    trial->builds = builds(trial->loops, suspects);
    trial->precedes_failure = precedes_failure(trial->loops, &suspects->stretch);
}

static void judge_trends(struct trial trial, const struct histories *histories, const trends *all,
                         const struct snapshots *snapshots, struct process *process) {
    const struct timeline *timeline = histories->timeline;
    VEC(struct reading) readings = {0};
    vec_resize(&readings, all->count);
    readings_take(trial.diagnosis, timeline, all, snapshots, readings.items);
    const struct suspects *spawner = gauge_trends_find_spawner(timeline, all, trial.loops->step);
    for (size_t i = 0; i < all->count; i++) {
        turn_to(&trial, &all->items[i], &readings.items[i]);
        piles_assign(&trial, all, readings.items);
    }
    for (size_t i = 0; i < all->count; i++) {
        turn_to(&trial, &all->items[i], &readings.items[i]);
        note_unexplained(&trial, snapshots);
        note_untracked_objects(&trial);
        read_gauges(&trial, all, trial.suspects == spawner);
        fork_hazard_find(trial.diagnosis, timeline, trial.reading, trial.step);
        size_t first_finding = trial.diagnosis->findings.count;
        vec_each(const struct lead, lead, &trial.reading->leads) outcomes_file(&trial, lead);
        add_charts(&trial, histories, first_finding);
        add_rates(&trial, process);
        reading_free(trial.reading);
    }
    vec_free(&readings);
}

void process_diagnose(struct diagnosis *diagnosis, const struct timeline *timeline, const struct snapshots *snapshots,
                      struct thresholds least, struct process *process) {
    struct loops loops;
    struct trial trial = {diagnosis, &loops, .least = least, .first_finding = diagnosis->findings.count,
                          .first_note = diagnosis->notes.count};
    size_t first_chart = diagnosis->charts.count;
    loops_survey(timeline, STEPS_TO_JUDGE, &loops);
    bool has_steps = loops.step != 0;
    /* A job that was killed will not run longer. What its snapshot shows is worth having, though never a clean verdict.
     */
    if (!has_steps && !timeline_fact(timeline, FACT_EXITED)[0] && snapshots->count) {
        loops_free(&loops);
        loops_survey(timeline, STEPS_TO_SNAPSHOT, &loops);
    }
    struct histories histories = {0};
    trends all;
    histories_update(&histories, timeline);
    suspects_find(&histories, &loops, NULL, &all);
    process->judged = has_steps && !precedes_failure(&loops, &all.items[0].stretch);
    process->step = describe_step(diagnosis, timeline, &all.items[0].stretch);
    vec_sort(&all, gained_more);
    judge_trends(trial, &histories, &all, snapshots, process);
    find_open_scopes(diagnosis, &loops, &histories);
    containment_explain(diagnosis, timeline, trial.first_finding);
    charts_set_rates(diagnosis, first_chart, trial.first_finding);
    if (timeline_fact(timeline, FACT_TOO_MANY_STACKS)[0] && loops.step != CLOCK_EXPLICIT)
        diagnosis_add_note(
            diagnosis, NOTE_TOO_MANY_STACKS, true,
            "the job has more different stacks or loops than Stanch has room for, so the steps of a later loop "
            "may have been missed; mark them with stanch.step()");
    note_blind_spots(diagnosis, timeline);
    suspects_free(&all);
    histories_free(&histories);
    loops_free(&loops);
}
