/* Dead buffers that forked children free, or can free. */
#ifndef STANCH_DIAGNOSE_CHECKS_FORK_HAZARD_H
#define STANCH_DIAGNOSE_CHECKS_FORK_HAZARD_H

#include "diagnose/checks/snapshot_reading.h"

/* Adds a finding for each collectable cycle among the leads that was waiting at a fork. */
void fork_hazard_find(struct diagnosis *diagnosis, const struct timeline *timeline, const struct reading *reading,
                      struct step step);

#endif
