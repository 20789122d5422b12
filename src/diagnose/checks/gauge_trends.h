/* What the gauges show and live bytes do not: the look-alikes of a leak, and child processes that pile up. */
#ifndef STANCH_DIAGNOSE_CHECKS_GAUGE_TRENDS_H
#define STANCH_DIAGNOSE_CHECKS_GAUGE_TRENDS_H

#include "diagnose/checks/snapshot_reading.h"

void gauge_trends_note_look_alikes(struct diagnosis *diagnosis, const struct timeline *timeline,
                                   const struct suspects *suspects);
/* How far untracked memory has risen under its swings; all zeroes if not by much. */
struct suspect gauge_trends_untracked_swings(const struct timeline *timeline, const struct suspects *suspects);
/* If processes pile up, adds their memory to the lead that holds their handles, or adds a lead for them. */
void gauge_trends_count_processes(struct diagnosis *diagnosis, const struct timeline *timeline,
                                  const struct suspects *suspects, struct reading *reading);
/* The trend by which child processes are counted: the one that starts them, or else that of the job's step. */
const struct suspects *gauge_trends_find_spawner(const struct timeline *timeline, const trends *all, uint32_t step);

#endif
