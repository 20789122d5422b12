#include "diagnose/advice/resource_advice.h"

#include <string.h>

#include "trend/thresholds.h"

static const struct {
    const char *subject;
    const char *limit;
    const char *advice;
} meanings[RESOURCE_COUNT] = {
    [RESOURCE_DESCRIPTORS] =
        {"open file descriptors", "at the limit of `ulimit -n` the job fails with \"Too many open files\"",
         "files, sockets or pipes are opened again and again, and never closed. Close each when it "
         "is done with, as a `with` block does, or open it once and reuse it. A memory-mapped array keeps its file "
         "open too"},
    [RESOURCE_THREADS] =
        {"threads", "at the limit on tasks the job fails with \"can't start new thread\"",
         "threads are started again and again, and never end. Tell each to stop and join it, shut down "
         "the pool or close the object that owns it, or start one and reuse it"},
    [RESOURCE_PROCESSES] =
        {"child processes", "at the limit on tasks a fork fails",
         "processes are started again and again, and never end. Start them once and reuse them, or "
         "end each: let go of a DataLoader's iterator, close a Pool, or call terminate() and join()"},
    [RESOURCE_MAPPINGS] =
        {"mappings of files", "at vm.max_map_count an allocation fails, however much memory is free",
         "files are mapped again and again, and never unmapped. Map each once, or copy what is needed "
         "out of it and let the mapping go"},
};

static bool holds_groups(const struct diagnosis *diagnosis, const struct finding *finding) {
    for (size_t i = 0; i < finding->hop_count; i++) {
        if (strstr(diagnosis_text(diagnosis, finding->path[i].name), "ProcessGroup")) return true;
    }
    return false;
}

/* Where the bytes matter too, or are dead, the advice is about their holder. */
void resource_advice_give(struct diagnosis *diagnosis, struct finding *finding) {
    const char *advice = NULL;
    for (uint8_t resource = RESOURCE_DESCRIPTORS; resource_is_counted(resource); resource++) {
        if (finding->pile_rates[resource] <= 0) continue;
        finding_add_remark(finding, diagnosis_format(diagnosis, "%s pile up, %.3g more per %s; %s",
                                                     meanings[resource].subject, finding->pile_rates[resource],
                                                     step_unit_name(finding->step), meanings[resource].limit));
        bool is_small = finding->kind == KIND_GROWTH && (finding->rate < DEFAULT_MIN_RATE || !finding->hop_count);
        if (resource == RESOURCE_PROCESSES || (is_small && (!advice || resource == RESOURCE_THREADS)))
            advice = meanings[resource].advice;
    }
    if (finding_handle_rate(finding) > 0 && holds_groups(diagnosis, finding))
        advice =
            "c10d keeps each process group, with its sockets and threads, until dist.destroy_process_group(group). "
            "Call that on every rank, or make the group once";
    if (finding->pile_rates[RESOURCE_SHARED_FILES] > 0)
        advice = "shared memory is made again and again, and never removed. It outlasts close() and even the process: "
                 "unlink each file or segment once its last reader has it";
    if (advice) finding->advice = names_add(&diagnosis->names, advice);
}
