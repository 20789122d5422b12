/* A loop that ran while the job's steps stood still, such as an evaluation between two epochs. */
#ifndef STANCH_TREND_INTERLUDES_H
#define STANCH_TREND_INTERLUDES_H

#include "trend/stretches.h"

/* Finds the one over which live bytes gained most. Returns false unless the job still had most of that at its last
 * step. */
bool interludes_find(const struct timeline *timeline, const struct stretch *main, struct stretch *out);

#endif
