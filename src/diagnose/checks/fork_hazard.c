#include "diagnose/checks/fork_hazard.h"

#include <string.h>

#include "base/hash.h"
#include "diagnose/holders/positions.h"
#include "record/facts.h"

static struct child_frees frees_of(const struct timeline *timeline, uint32_t site) {
    struct child_frees latest = {0};
    vec_each(const struct child_frees, frees, &timeline->child_frees) latest = frees->site == site ? *frees : latest;
    return latest;
}

/* The most of the lead's blocks that waited at one fork. A step or two of them are still in use. */
static struct child_frees waiting_at_forks(const struct timeline *timeline, const struct lead *lead) {
    struct child_frees most = {0};
    size_t next = 0;
    double bytes = 0;
    vec_each(const struct fork_event, fork, &timeline->forks) {
        for (; next < timeline->samples.items[fork->sample].changes_end; next++) {
            if (timeline->changes.items[next].site == lead->site) bytes = (double)timeline->changes.items[next].live;
        }
        if (bytes < STEPS_TO_RECUR * lead->finding.rate || bytes <= (double)most.bytes) continue;
        most.bytes = (uint64_t)bytes;
        most.blocks = (uint64_t)(bytes / lead->block_size);
    }
    return most;
}

static void add_hazard(struct diagnosis *diagnosis, struct finding finding, struct child_frees frees,
                       const char *error) {
    finding.kind = KIND_FORK_HAZARD;
    finding.fingerprint = (uint32_t)hash_pair(finding.fingerprint, KIND_FORK_HAZARD);
    finding.proved = frees.children > 0 || error[0];
    finding.child_error = names_add(&diagnosis->names, error);
    finding.rate = finding.given_back = 0;
    memset(finding.pile_rates, 0, sizeof(finding.pile_rates));
    finding.bytes = (double)frees.bytes;
    finding.buffers = frees.blocks;
    finding.children = frees.children;
    finding.remark_count = 0;
    finding.known = NULL;
    const char *remark =
        finding.proved ? "they were dead at a fork, and the child's collector ran their deleters in a process that "
                         "does not own them"
                       : "they were dead at a fork, so the child's collector can run their deleters; none was seen to";
    const char *harm = finding.space == SPACE_HOST ? ". For a buffer on a GPU that is a CUDA error"
                       : error[0]                  ? ". The child met this: "
                                                   : ". Any CUDA call that a deleter makes there fails";
    finding_add_remark(&finding, diagnosis_format(diagnosis, "%s%s%s", remark, harm, error));
    finding.advice = diagnosis_format(
        diagnosis, "remove the cycle that keeps these buffers. Until then, call gc.collect() before each fork, or "
                   "start workers with spawn or forkserver, or once with persistent_workers=True");
    vec_push(&diagnosis->findings, finding);
}

void fork_hazard_find(struct diagnosis *diagnosis, const struct timeline *timeline, const struct reading *reading,
                      struct step step) {
    vec_each(const struct lead, lead, &reading->leads) {
        if (lead->finding.kind != KIND_COLLECTABLE_CYCLE || !lead->holds_buffers || lead->block_size < SMALLEST_BUFFER)
            continue;
        struct child_frees frees = frees_of(timeline, lead->site);
        bool is_cudas = lead->finding.space != SPACE_HOST;
        /* Where no child was seen to free them, only large buffers and CUDA's are worth a finding. */
        if (!frees.blocks && (is_cudas || lead->block_size >= LARGE_BUFFER)) frees = waiting_at_forks(timeline, lead);
        struct finding finding = lead->finding;
        finding.step = step;
        if (frees.blocks)
            add_hazard(diagnosis, finding, frees, is_cudas ? timeline_fact(timeline, FACT_CHILD_ERROR) : "");
    }
}
