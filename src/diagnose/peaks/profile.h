/* The turn of a loop that has the peak, from its start to its end, by role. */
#ifndef STANCH_DIAGNOSE_PEAKS_PROFILE_H
#define STANCH_DIAGNOSE_PEAKS_PROFILE_H

#include "diagnose/peak.h"
#include "diagnose/peaks/replay.h"
#include "graph/graph.h"

/* `shares` is from the graph's breakdown, and what the plan frees is needless. */
void profile_draw(struct diagnosis *diagnosis, const struct trace *trace, const struct graph *graph,
                  const byte_vec *shares, const release_plan *plan, struct peak *out);

#endif
