/* What fills a process's memory, leak or not. */
#ifndef STANCH_DIAGNOSE_QUERIES_BREAKDOWN_H
#define STANCH_DIAGNOSE_QUERIES_BREAKDOWN_H

#include "diagnose/finding.h"
#include "diagnose/holders/analysis.h"

#define BREAKDOWN_IN_HAND "what the running operator or backward pass has in hand"

/* Adds the graph's breakdowns to the diagnosis, naming no process yet: that of the device on which an allocation
 * failed, or else one for the host and each device. */
void breakdown_add(struct diagnosis *diagnosis, const struct timeline *timeline, const struct graph *graph);
/* Fills in the breakdown of the space that `out` has. `shares` gets an enum share for each node. */
void breakdown_make(struct diagnosis *diagnosis, const struct analysis *analysis, struct breakdown *out,
                    byte_vec *shares);

#endif
