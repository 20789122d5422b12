#include "diagnose/queries/comparison.h"

#include <sys/param.h>

#include "base/hash.h"
#include "diagnose/explain/describe.h"
#include "diagnose/queries/reopened_record.h"
#include "record/facts.h"
#include "trend/thresholds.h"

/* How far the rates of identical runs may differ. One per second also follows the machine's load. */
#define NOISE_FACTOR 1.25
#define NOISE_FACTOR_PER_SECOND 2.0
#define NOISE_BYTES (1.0 * KIB)
#define NOISE_HANDLES 0.1

/* A finding of one job, which is looked for in another that lacks it. */
struct search {
    const struct side *own;
    const struct side *other;
    const struct finding *finding;
};

static const struct finding *finding_with(const struct diagnosis *diagnosis, uint32_t fingerprint) {
    vec_each(const struct finding, finding, &diagnosis->findings) {
        if (finding->fingerprint == fingerprint) return finding;
    }
    return NULL;
}

static struct sighting sighting_of(const struct diagnosis *diagnosis, const struct finding *finding,
                                   enum presence presence) {
    return (struct sighting){.presence = presence,
                             .diagnosis = diagnosis,
                             .has_rate = finding_has_rate(finding),
                             .rate = finding->rate,
                             .handle_rate = finding_handle_rate(finding),
                             .step = finding->step,
                             .contained = finding->contained};
}

/* A note is all that is left of a small leak once its snapshots are deleted. */
static struct sighting sight_in_notes(const struct diagnosis *diagnosis, uint32_t fingerprint) {
    vec_each(const struct note, note, &diagnosis->notes) {
        if (note->subject != fingerprint || (note->code != NOTE_SMALL_GROWTH && note->code != NOTE_SMALL_CYCLE))
            continue;
        return (struct sighting){.presence = PRESENCE_SMALL,
                                 .diagnosis = diagnosis,
                                 .has_rate = true,
                                 .rate = note->weight,
                                 .step = note->growth.step};
    }
    return (struct sighting){0};
}

static struct sighting sight(const struct side *side, uint32_t fingerprint) {
    const struct diagnosis *views[] = {&side->reported, &side->unsuppressed, &side->unfiltered};
    static const enum presence presences[] = {PRESENCE_REPORTED, PRESENCE_SUPPRESSED, PRESENCE_SMALL};
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        const struct finding *finding = finding_with(views[i], fingerprint);
        if (finding) return sighting_of(views[i], finding, presences[i]);
    }
    return sight_in_notes(&side->reported, fingerprint);
}

static bool same_text(const struct diagnosis *left, name_id left_name, const struct diagnosis *right,
                      name_id right_name) {
    return text_equal(diagnosis_text(left, left_name), diagnosis_text(right, right_name));
}

/* A loop is known by its function, since a fix moves lines and may be tried in a copy of the file. */
static bool same_clock(const struct diagnosis *left, struct step left_step, const struct diagnosis *right,
                       struct step right_step) {
    return left_step.source == right_step.source &&
           (left_step.source != CLOCK_LOOP ||
            same_text(left, left_step.loop.function, right, right_step.loop.function));
}

static bool steps_differ(struct sighting left, struct sighting right) {
    return left.has_rate && right.has_rate && !same_clock(left.diagnosis, left.step, right.diagnosis, right.step);
}

static bool exceeds(struct sighting larger, struct sighting smaller) {
    if (!larger.has_rate || !smaller.has_rate || steps_differ(larger, smaller)) return false;
    double factor = larger.step.source == CLOCK_SECONDS ? NOISE_FACTOR_PER_SECOND : NOISE_FACTOR;
    return larger.rate > smaller.rate * factor + NOISE_BYTES ||
           larger.handle_rate > smaller.handle_rate * factor + NOISE_HANDLES;
}

static bool uses_cuda(const struct diagnosis *diagnosis, const struct process *process) {
    vec_each(const struct usage, usage, &diagnosis->usages) {
        if (&diagnosis->processes.items[usage->process] == process) return true;
    }
    return false;
}

/* A leak that comes now and then has to come several times. */
static double steps_to_recur(const struct diagnosis *diagnosis, const struct process *process, uint8_t space) {
    enum { RISES = 4 };
    vec_each(const struct chart, chart, &diagnosis->charts) {
        if (&diagnosis->processes.items[chart->process] != process || chart->space != space_device(space) ||
            !chart->leaks)
            continue;
        const struct chart_point *points = chart->points.items;
        for (size_t i = 1, rises = 0; i < chart->points.count; i++) {
            rises += points[i].leaking - points[i - 1].leaking > chart->rate / 2;
            if (rises == RISES) return points[i].step;
        }
    }
    return 0;
}

/* Whether the finding's function, at some time, piled up half as much again in the other job's process. */
static bool piles_up_again(const struct search *search, const struct process *candidate) {
    struct timeline timeline;
    VEC(struct change) latest = {0};
    id_vec rises = {0};
    const struct diagnosis *own = &search->own->reported;
    const char *function = diagnosis_text(own, finding_user_line(search->finding).function);
    bool found = !reopened_read_timeline(&search->other->reported, candidate, &timeline);
    vec_resize(&latest, timeline.sites.count);
    vec_resize(&rises, timeline.sites.count);
    for (size_t i = 0; !found && i < timeline.changes.count; i++) {
        const struct change *change = &timeline.changes.items[i];
        rises.items[change->site] += change->live > latest.items[change->site].live;
        latest.items[change->site] = *change;
        if (rises.items[change->site] < STEPS_TO_SNAPSHOT || (double)change->live * 2 < search->finding->bytes)
            continue;
        struct diagnosis names = {0};
        struct finding where = {0};
        describe_site(&names, &timeline, change->site, &where);
        found = text_equal(diagnosis_text(&names, finding_user_line(&where).function), function);
        diagnosis_free(&names);
    }
    vec_free(&latest);
    vec_free(&rises);
    timeline_free(&timeline);
    return found;
}

/* How many of the process's own steps it takes to meet the leak. One that is counted in another loop, such as an
 * evaluation, may come after them all. */
static double steps_to_meet(const struct search *search, const struct process *process) {
    const struct finding *finding = search->finding;
    const struct diagnosis *own = &search->own->reported;
    double all = (double)process->step.count;
    if (finding->rate <= 0 || !same_clock(own, finding->step, own, process->step)) return all / NOISE_FACTOR;
    if (finding->kind == KIND_COLLECTABLE_CYCLE) return 0;
    double onset = (double)finding->step.count - (finding->bytes + finding->given_back) / finding->rate;
    double needed =
        MAX(onset + (onset > STEPS_TO_JUDGE / 2.0 ? STEPS_TO_JUDGE : 0), steps_to_recur(own, process, finding->space));
    return MIN(needed, all);
}

/* To break the cycle, to collect before the fork and to spawn are all fixes. To start no child is not. */
static bool never_forked(const struct search *search, const struct process *candidate) {
    if (search->finding->kind != KIND_FORK_HAZARD || candidate->starts_others) return false;
    vec_each(const struct finding, cycle, &search->other->unfiltered.findings) {
        if ((uint32_t)hash_pair(cycle->fingerprint, KIND_FORK_HAZARD) == search->finding->fingerprint) return true;
    }
    return false;
}

/* Whether `candidate`, of the other job, would have shown what `process` did. */
static enum doubt doubt_stand_in(const struct search *search, const struct process *process,
                                 const struct process *candidate) {
    const struct diagnosis *own = &search->own->reported;
    const struct diagnosis *other = &search->other->reported;
    if (!candidate->judged || candidate->rank != process->rank || (process->uses_torch && !candidate->uses_torch) ||
        !same_text(own, process->role, other, candidate->role))
        return DOUBT_PROCESS;
    bool on_cuda = search->finding->space >= SPACE_CUDA || uses_cuda(own, process);
    if (on_cuda && !uses_cuda(other, candidate)) return DOUBT_DEVICE;
    if (process->judged && !same_clock(own, process->step, other, candidate->step)) return DOUBT_OTHER_STEPS;
    /* The fix may have moved the loop, or another loop of the function may have been judged in its place. */
    if (process->step.loop.line != candidate->step.loop.line && piles_up_again(search, candidate))
        return DOUBT_OTHER_STEPS;
    if ((double)candidate->step.count < steps_to_meet(search, process)) return DOUBT_ENDED_EARLY;
    bool shows_at_end =
        search->finding->kind == KIND_OPEN_SCOPE || !same_clock(own, search->finding->step, own, process->step);
    if (shows_at_end && process->exited && !candidate->exited) return DOUBT_ENDED_EARLY;
    return never_forked(search, candidate) ? DOUBT_NO_FORK : DOUBT_NONE;
}

/* A DataLoader's workers all do the same. Of other processes that look alike, the one that is missing may be the one
 * that leaked. */
static size_t stand_ins_needed(const struct diagnosis *diagnosis, const struct process *process) {
    if (process_has_role(diagnosis, process, ROLE_LOADER)) return 1;
    size_t count = 1;
    vec_each(const struct process, peer, &diagnosis->processes) {
        count += peer != process && peer->judged && peer->role == process->role && peer->rank == process->rank &&
                 same_clock(diagnosis, peer->step, diagnosis, process->step);
    }
    return count;
}

static enum doubt doubt_process(const struct search *search, const struct process *process) {
    enum doubt nearest = DOUBT_PROCESS;
    size_t stand_ins = 0;
    vec_each(const struct process, candidate, &search->other->reported.processes) {
        enum doubt doubt = doubt_stand_in(search, process, candidate);
        stand_ins += doubt == DOUBT_NONE;
        if (doubt > nearest) nearest = doubt;
    }
    return stand_ins >= stand_ins_needed(&search->own->reported, process) ? DOUBT_NONE : nearest;
}

/* A verdict of `leak` hides these. */
static const struct note *inconclusive_note(const struct diagnosis *diagnosis) {
    vec_each(const struct note, note, &diagnosis->notes) {
        if (note->inconclusive) return note;
    }
    return NULL;
}

/* Growth that was too small for the other job's threshold, and has no holder, may still be this leak. */
static bool may_be_unexplained(const struct search *search) {
    const struct finding *finding = search->finding;
    vec_each(const struct note, note, &search->other->unfiltered.notes) {
        if (note->code != NOTE_UNEXPLAINED_GROWTH) continue;
        if (note->subject == finding->site_key || (finding->rate > 0 && note->weight * 2 >= finding->rate)) return true;
    }
    return false;
}

/* A holder that was renamed has a new fingerprint. Its leak comes from the same line, or if that has moved, from the
 * same function at the same rate. */
static bool has_look_alike(const struct search *search, const struct diagnosis *view) {
    const struct finding *finding = search->finding;
    const struct diagnosis *own = &search->own->reported;
    struct sighting sought = sighting_of(own, finding, PRESENCE_REPORTED);
    vec_each(const struct finding, candidate, &view->findings) {
        if (sight(search->own, candidate->fingerprint).presence) continue;
        if (finding->line_count && candidate->site_key == finding->site_key) return true;
        struct sighting seen = sighting_of(view, candidate, PRESENCE_REPORTED);
        if (candidate->kind == finding->kind && !exceeds(sought, seen) && !exceeds(seen, sought) &&
            same_text(own, finding_user_line(finding).function, view, finding_user_line(candidate).function))
            return true;
    }
    return false;
}

static enum doubt doubt_absence(const struct search *search, const char **explanation) {
    const struct note *note = inconclusive_note(&search->other->reported);
    if (note) {
        *explanation = diagnosis_text(&search->other->reported, note->message);
        return DOUBT_INCONCLUSIVE;
    }
    vec_each(const uint32_t, index, &search->finding->processes) {
        enum doubt doubt = doubt_process(search, &search->own->reported.processes.items[*index]);
        if (doubt) return doubt;
    }
    if (has_look_alike(search, &search->other->unsuppressed) || has_look_alike(search, &search->other->unfiltered))
        return DOUBT_LOOK_ALIKE;
    return may_be_unexplained(search) ? DOUBT_UNEXPLAINED : DOUBT_NONE;
}

static enum outcome outcome_of(const struct difference *difference) {
    if (!difference->before.presence) return OUTCOME_NEW;
    if (!difference->after.presence) return difference->doubt ? OUTCOME_NOT_SEEN : OUTCOME_FIXED;
    if (difference->after.presence == PRESENCE_SUPPRESSED) return OUTCOME_STILL_THERE;
    /* It has crossed the threshold, and nothing shows that to be noise. */
    if (difference->before.presence == PRESENCE_SMALL && difference->steps_differ) return OUTCOME_NEW;
    return exceeds(difference->after, difference->before) ? OUTCOME_LARGER : OUTCOME_STILL_THERE;
}

static void add_difference(struct comparison *comparison, struct search search) {
    struct difference difference = {.diagnosis = &search.own->reported,
                                    .finding = search.finding,
                                    .before = sight(comparison->before, search.finding->fingerprint),
                                    .after = sight(comparison->after, search.finding->fingerprint)};
    difference.steps_differ = steps_differ(difference.before, difference.after);
    if (!difference.before.presence || !difference.after.presence)
        difference.doubt = doubt_absence(&search, &difference.explanation);
    difference.outcome = outcome_of(&difference);
    comparison->counts[difference.outcome]++;
    vec_push(&comparison->differences, difference);
}

static bool is_more_urgent(const void *left, const void *right) {
    return ((const struct difference *)left)->outcome < ((const struct difference *)right)->outcome;
}

bool comparison_has_unmatched(const struct diagnosis *before, const struct diagnosis *after) {
    vec_each(const struct finding, finding, &before->findings) {
        if (!finding_with(after, finding->fingerprint)) return true;
    }
    return before->findings.count != after->findings.count;
}

void comparison_make(const struct side *before, const struct side *after, struct comparison *out) {
    *out = (struct comparison){.before = before, .after = after};
    vec_each(const struct finding, finding, &after->reported.findings)
        add_difference(out, (struct search){after, before, finding});
    vec_each(const struct finding, finding, &before->reported.findings) {
        if (!finding_with(&after->reported, finding->fingerprint))
            add_difference(out, (struct search){before, after, finding});
    }
    vec_sort(&out->differences, is_more_urgent);
}

bool comparison_is_worse(const struct comparison *comparison) {
    return comparison->counts[OUTCOME_NEW] || comparison->counts[OUTCOME_LARGER];
}

void comparison_free(struct comparison *comparison) { vec_free(&comparison->differences); }
