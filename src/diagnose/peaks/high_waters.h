/* Each device's peak, from the timeline alone.
 *
 * This folder says what was live at a peak, and what need not have been. Where it cannot see a use, it offers nothing.
 */
#ifndef STANCH_DIAGNOSE_PEAKS_HIGH_WATERS_H
#define STANCH_DIAGNOSE_PEAKS_HIGH_WATERS_H

#include "diagnose/peak.h"

/* Adds them to the diagnosis, naming no process yet. */
void high_waters_add(struct diagnosis *diagnosis, const struct timeline *timeline);
/* Puts the largest first, and drops the lesser ones of launchers and of workers that were not judged. */
void high_waters_rank(struct diagnosis *diagnosis);

#endif
