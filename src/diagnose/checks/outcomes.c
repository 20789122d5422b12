#include "diagnose/checks/outcomes.h"

#include <sys/param.h>

#include "diagnose/advice/resource_advice.h"
#include "record/facts.h"

enum outcome { OUTCOME_NOTHING, OUTCOME_FINDING, OUTCOME_BOUNDED, OUTCOME_RESULTS, OUTCOME_DATA };

bool outcomes_is_settled(const struct trial *trial, const struct suspect *suspect) {
    const struct stretch *stretch = &trial->suspects->stretch;
    if (stretch->runs_again || (stretch->is_run && suspect->is_given_back)) return true;
    return !stretch->works &&
           (suspect->is_given_back || stretch->is_followed || trial->precedes_failure || trial->builds);
}

/* However little follows, a function that returns gives its locals back, unless it is the job itself. */
static bool was_local(const struct trial *trial, const struct lead *lead) {
    const struct stretch *stretch = &trial->suspects->stretch;
    const struct sample *end = &trial->loops->timeline->samples.items[*vec_last(&stretch->samples)];
    const char *root = diagnosis_text(trial->diagnosis, lead->finding.path[0].name);
    bool is_aside = trial->loops->step && trial->loops->step < CLOCK_SECONDS && !text_ends_with(root, " main");
    return !stretch->works && lead->suspect.is_freed && end->ending == ENDING_BY_ITSELF &&
           (trial->precedes_failure || !timeline_fact(trial->loops->timeline, FACT_CRASHED)[0]) &&
           text_starts_with(root, "running function") &&
           (is_aside || !trial->loops->of_clock.items[stretch->clock].is_users);
}

static double final_size(const struct lead *lead) {
    double bytes =
        lead->holding.suspect_bytes * 2 > lead->holding.bytes ? lead->holding.suspect_bytes : lead->holding.bytes;
    return lead->bound.items > 0 ? bytes / lead->bound.items * lead->bound.limit : lead->finding.bytes;
}

/* It may have passed the size that its bound allows, since its items can grow too. */
static bool will_stop(const struct timeline *timeline, const struct lead *lead) {
    if (!lead->bound.name || lead->holding.has_second_holder) return false;
    double room = timeline->gauges.count ? (double)vec_last(&timeline->gauges)->room : 0;
    struct reserve device = timeline_reserve(timeline, timeline->samples.count, lead->finding.space);
    if (lead->finding.space >= SPACE_CUDA)
        room = device.capacity ? MAX((double)device.capacity - (double)device.allocated, 1) : 0;
    return lead->finding.bytes < 1.5 * final_size(lead) && (room <= 0 || final_size(lead) - lead->finding.bytes < room);
}

/* A history that has no name yet, in a library's frame, is what one call of its own has just returned. */
static bool is_one_result(const struct finding *finding) {
    return finding->kind == KIND_GRAPH_CHAIN && (finding->path[0].traits & (IS_USERS | VIA_TEMPORARY)) == VIA_TEMPORARY;
}

/* The first that fits decides. */
static enum outcome outcome_of(const struct trial *trial, const struct lead *lead) {
    const struct finding *finding = &lead->finding;
    const struct suspects *suspects = trial->suspects;
    bool is_history =
        finding->kind == KIND_GRAPH_CHAIN || (finding->kind == KIND_GROWTH && finding_has_trait(finding, IS_AUTOGRAD));
    if (suspects->stretch.runs_again && !lead->suspect.is_given_back) return OUTCOME_NOTHING;
    if (is_one_result(finding)) return OUTCOME_NOTHING;
    if (is_history && suspects->spent * USER_SHARE >= suspects->gained) return OUTCOME_NOTHING;
    if (finding->kind != KIND_GROWTH || is_history ||
        (finding_has_trait(finding, IS_SMALL_VIEW) && !lead->shares_storage))
        return OUTCOME_FINDING;
    if (will_stop(trial->loops->timeline, lead)) return OUTCOME_BOUNDED;
    if (suspects->stretch.works) return outcomes_is_settled(trial, &lead->suspect) ? OUTCOME_NOTHING : OUTCOME_FINDING;
    if (lead->suspect.is_given_back || was_local(trial, lead)) return OUTCOME_RESULTS;
    bool is_static = (finding->path[0].traits & IS_NATIVE) && trial->step.loop.user && !trial->step.native;
    return outcomes_is_settled(trial, &lead->suspect) && !is_static ? OUTCOME_DATA : OUTCOME_FINDING;
}

/* Descriptors, threads and their like run out long before their bytes matter. A few large strikes are not spread thin.
 */
static bool is_large(const struct trial *trial, const struct lead *lead) {
    const struct finding *finding = &lead->finding;
    double least = finding->kind == KIND_GROWTH ? trial->least.growth : trial->least.collectable;
    /* Beside a leak, a stale pointer to a few of its blocks can pass for a second holder. */
    if (!finding->proved && trial->reading->leads.count > 1) least = MAX(least, trial->least.unexplained);
    double total = lead->suspect.is_rare && least <= DEFAULT_MIN_RATE ? SMALLEST_KEPT : LARGE_TOTAL;
    return !kind_may_be_benign(finding->kind) || finding_handle_rate(finding) > 0 || finding->rate >= least ||
           finding->bytes + finding->given_back >= total;
}

/* A whole run has lost less in small objects than a container may gain in one step. */
static bool is_trickle(const struct trial *trial, const struct lead *lead) {
    return lead->is_pooled && finding_is_ownerless(&lead->finding) && finding_handle_rate(&lead->finding) <= 0 &&
           lead->finding.bytes < MIN(trial->least.growth, (double)DEFAULT_MIN_RATE);
}

/* The stretches come largest first, so a holder that an earlier one has named only adds its bytes, and its rate if the
 * job's steps are taken in its turns. */
static struct finding *find_filed(const struct trial *trial, uint32_t fingerprint) {
    struct diagnosis *diagnosis = trial->diagnosis;
    for (size_t i = trial->first_finding; i < diagnosis->findings.count; i++) {
        if (diagnosis->findings.items[i].fingerprint == fingerprint) return &diagnosis->findings.items[i];
    }
    return NULL;
}

static struct note *find_note(const struct trial *trial, uint32_t fingerprint) {
    for (size_t i = trial->first_note; i < trial->diagnosis->notes.count; i++) {
        struct note *note = &trial->diagnosis->notes.items[i];
        if (note->subject == fingerprint && !note->inconclusive) return note;
    }
    return NULL;
}

/* A holder that goes on growing was no data set in its earlier loop either. */
static void add_finding(const struct trial *trial, struct finding finding) {
    struct note *note = find_note(trial, finding.fingerprint);
    if (note) finding.bytes += note->growth.bytes;
    if (note) *note = vec_pop(&trial->diagnosis->notes);
    vec_push(&trial->diagnosis->findings, finding);
}

static void add_note(const struct trial *trial, const struct finding *finding, enum note_code code, const char *why) {
    struct diagnosis *diagnosis = trial->diagnosis;
    const struct hop *holder = finding->kind == KIND_GROWTH ? finding_holder(finding) : NULL;
    if (!finding->hop_count || (code != NOTE_UNEXPLAINED_GROWTH && find_note(trial, finding->fingerprint))) return;
    name_id place = finding_place(diagnosis, finding);
    struct note *note =
        diagnosis_add_note(diagnosis, code, code == NOTE_UNEXPLAINED_GROWTH, "%s%s %s %s per %s, allocated %s; %s",
                           code == NOTE_SMALL_CYCLE ? "a cycle through " : "",
                           diagnosis_text(diagnosis, holder ? holder->via : finding->path[0].name),
                           code == NOTE_SMALL_CYCLE ? "leaves the collector" : "gains", text_size(finding->rate).text,
                           step_unit_name(finding->step), diagnosis_text(diagnosis, place), why);
    note->subject = finding->fingerprint;
    note->weight = finding->rate;
    note->growth = *finding;
}

static bool is_model(const struct diagnosis *diagnosis, const struct finding *finding) {
    for (size_t i = 0; i < finding->hop_count; i++) {
        if (text_equal(diagnosis_text(diagnosis, finding->path[i].name), "Parameter")) return true;
    }
    return false;
}

static void note_harmless(const struct trial *trial, const struct lead *lead, const struct finding *finding,
                          enum outcome outcome) {
    char why[256] = "its loop ended, and the memory was given back while the job went on";
    if (outcome == OUTCOME_DATA)
        TEXT_SET(why, "its loop ended, and the memory was not given back but grew no more, as with a data set");
    if (outcome == OUTCOME_BOUNDED)
        TEXT_SET(why, "its %s of %.0f will stop it at about %s", lead->bound.name, lead->bound.limit,
                 text_size(final_size(lead)).text);
    /* That a model was built layer by layer is no news. */
    if (outcome == OUTCOME_BOUNDED || !is_model(trial->diagnosis, finding))
        add_note(trial, finding, outcome == OUTCOME_BOUNDED ? NOTE_BOUNDED : NOTE_COLLECTED, why);
}

void outcomes_file(const struct trial *trial, const struct lead *lead) {
    struct finding finding = lead->finding;
    finding.step = trial->step;
    if (lead->bound.name && lead->holding.has_second_holder)
        finding_add_remark(&finding,
                           diagnosis_format(trial->diagnosis,
                                            "its %s would stop it, but another container keeps the same items",
                                            lead->bound.name));
    bool has_handles = finding_handle_rate(&finding) > 0;
    resource_advice_give(trial->diagnosis, &finding);
    enum outcome outcome = finding.rate > 0 || has_handles ? outcome_of(trial, lead) : OUTCOME_NOTHING;
    struct finding *filed = find_filed(trial, finding.fingerprint);
    if (outcome == OUTCOME_NOTHING) return;
    if (filed) {
        filed->bytes += outcome != OUTCOME_RESULTS ? finding.bytes : 0;
        if (trial->suspects->stretch.works && finding.step.source == CLOCK_LOOP && filed->step.source < CLOCK_SECONDS)
            filed->rate += finding.rate * (double)finding.step.count / (double)MAX(filed->step.count, 1U);
    } else if (outcome != OUTCOME_FINDING) {
        if (is_large(trial, lead) || (outcome == OUTCOME_BOUNDED && finding.rate >= NOTEWORTHY_RATE))
            note_harmless(trial, lead, &finding, outcome);
    } else if (!is_large(trial, lead)) {
        if (finding.rate >= NOTEWORTHY_RATE)
            add_note(trial, &finding, finding.kind == KIND_GROWTH ? NOTE_SMALL_GROWTH : NOTE_SMALL_CYCLE,
                     trial->step.calls ? "that is too little for a finding" : "that is below --min-rate");
    } else if (is_trickle(trial, lead)) {
        if (finding.rate >= SMALLEST_RATE)
            add_note(trial, &finding, NOTE_SMALL_GROWTH,
                     trial->step.calls ? "native code loses these, but too little for a finding"
                                       : "native code loses these, but all of them together are below --min-rate");
    } else if (lead->may_replace) {
        add_note(trial, &finding, NOTE_UNEXPLAINED_GROWTH,
                 "memory from before the watch is freed meanwhile, and it takes a second snapshot to tell a full "
                 "buffer from a leak. Watch for longer");
    } else if (has_handles || ((finding.rate >= SMALLEST_RATE || finding.bytes >= SMALLEST_KEPT) &&
                               finding.rate > trial->least.others)) {
        add_finding(trial, finding);
    }
}
