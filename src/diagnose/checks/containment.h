/* Says of each finding what containment did about it, or why it could not. */
#ifndef STANCH_DIAGNOSE_CHECKS_CONTAINMENT_H
#define STANCH_DIAGNOSE_CHECKS_CONTAINMENT_H

#include "diagnose/finding.h"

/* For the findings from `first` on, if the process had containment on. */
void containment_explain(struct diagnosis *diagnosis, const struct timeline *timeline, size_t first);

#endif
