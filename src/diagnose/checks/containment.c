#include "diagnose/checks/containment.h"

#include "record/facts.h"

#define LAST_RESORT ". --stop-at can have the job save a checkpoint in time"

static const char *const untouched[KIND_COUNT] = {
    [KIND_GROWTH] = "the job can still reach this memory, so it cannot be proved unused" LAST_RESORT,
    [KIND_GRAPH_CHAIN] =
        "a backward pass could still go through this history, so it cannot be proved unused" LAST_RESORT,
    [KIND_LOST_REFERENCE] = "whoever has the extra reference may yet use it, so it cannot be proved unused" LAST_RESORT,
    [KIND_NATIVE_LEAK] = "a pointer to it may be kept in disguise, so it cannot be proved unused" LAST_RESORT,
    [KIND_OPEN_SCOPE] = "only a failed CUDA graph capture is known to be safe to end",
    [KIND_UNBREAKABLE_CYCLE] =
        "one of its links is not known to own its target, so it cannot be proved dead" LAST_RESORT,
    [KIND_COLLECTABLE_CYCLE] = "it never grew past the budget",
    [KIND_FORK_HAZARD] = "the child freed them before its collector could be kept from them",
};

static const char *reason_for(const struct timeline *timeline, const struct finding *finding) {
    const char *spared = timeline_fact(timeline, FACT_SPARED);
    bool was_due = finding->kind == KIND_COLLECTABLE_CYCLE && finding->bytes >= 2 * CONTAINMENT_BUDGET;
    if (spared[0] && (was_due || finding->kind == KIND_UNBREAKABLE_CYCLE)) return spared;
    if (finding->kind != KIND_UNBREAKABLE_CYCLE) return untouched[finding->kind];
    return finding->bytes < 2 * CONTAINMENT_BUDGET ? untouched[KIND_COLLECTABLE_CYCLE] : untouched[finding->kind];
}

static name_id account_of(struct diagnosis *diagnosis, const struct timeline *timeline, struct finding *finding) {
    finding->contained = true;
    if (finding->kind == KIND_FORK_HAZARD && !finding->proved)
        return diagnosis_format(diagnosis, "each child's collector was kept from its parent's objects");
    if (finding->scope.repaired) return diagnosis_format(diagnosis, "its pool was ended and released");
    if (finding->kind != KIND_FORK_HAZARD && finding->given_back * 8 > finding->bytes)
        return diagnosis_format(diagnosis, "%s was given back", text_size(finding->given_back).text);
    finding->contained = false;
    return names_add(&diagnosis->names, reason_for(timeline, finding));
}

void containment_explain(struct diagnosis *diagnosis, const struct timeline *timeline, size_t first) {
    for (size_t i = first; timeline_fact(timeline, FACT_CONTAINS)[0] && i < diagnosis->findings.count; i++)
        diagnosis->findings.items[i].containment = account_of(diagnosis, timeline, &diagnosis->findings.items[i]);
}
