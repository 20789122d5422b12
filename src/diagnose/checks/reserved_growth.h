/* Reserved memory that grows while no more of it is live. */
#ifndef STANCH_DIAGNOSE_CHECKS_RESERVED_GROWTH_H
#define STANCH_DIAGNOSE_CHECKS_RESERVED_GROWTH_H

#include "diagnose/checks/snapshot_reading.h"
#include "trend/rise.h"

/* What was reserved and not allocated in the space at each of these samples, from sample `first` on. */
void reserved_read(const struct timeline *timeline, const struct suspects *suspects, uint8_t space, uint32_t first,
                   double (*part_of)(struct idle), series *out);
/* Names the cause, in a note or for private pools in a lead. An open capture has a finding of its own instead. */
void reserved_explain(struct diagnosis *diagnosis, const struct timeline *timeline, const struct suspects *suspects,
                      double min_rate, struct reading *reading);

#endif
