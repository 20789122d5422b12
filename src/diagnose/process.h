/* The diagnosis of one process, from its timeline and its snapshots. */
#ifndef STANCH_DIAGNOSE_PROCESS_H
#define STANCH_DIAGNOSE_PROCESS_H

#include "diagnose/finding.h"
#include "graph/graph.h"
#include "trend/timeline.h"

#define DEFAULT_MIN_RATE (32.0 * KIB)

/* Snapshots are large, so they are asked for only when something grows. */
struct snapshots {
    /* Gives the newest for `age` 0, and so on. Returns false when there are no more. The caller frees the graph. */
    bool (*load)(void *context, size_t age, struct graph *out);
    void *context;
};

/* Adds the process's findings and notes. Returns what was counted as a step; `judged` says whether there were enough.
 */
struct step process_diagnose(struct diagnosis *diagnosis, const struct timeline *timeline, struct snapshots snapshots,
                             double min_rate, bool *judged);

#endif
