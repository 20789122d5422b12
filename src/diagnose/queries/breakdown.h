/* What fills a process's memory, leak or not. */
#ifndef STANCH_DIAGNOSE_QUERIES_BREAKDOWN_H
#define STANCH_DIAGNOSE_QUERIES_BREAKDOWN_H

#include "diagnose/finding.h"
#include "graph/graph.h"
#include "trend/timeline.h"

/* Adds the graph's breakdowns to the diagnosis, naming no process yet: that of the device on which an allocation
 * failed, or else one for the host and each device. */
void breakdown_add(struct diagnosis *diagnosis, const struct timeline *timeline, const struct graph *graph);

#endif
