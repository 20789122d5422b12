/* All that --peak adds to a peak: its breakdown, its savings and its profile. */
#ifndef STANCH_DIAGNOSE_PEAKS_PEAK_SNAPSHOT_H
#define STANCH_DIAGNOSE_PEAKS_PEAK_SNAPSHOT_H

#include "diagnose/peak.h"
#include "graph/graph.h"

void peak_snapshot_read(struct diagnosis *diagnosis, const struct timeline *timeline, const struct graph *graph,
                        const char *lifetimes_path, struct peak *out);

#endif
