/* Finds what could be let go of before a peak, who must do that and where, and how far the job's peak would fall. */
#ifndef STANCH_DIAGNOSE_PEAKS_SAVINGS_H
#define STANCH_DIAGNOSE_PEAKS_SAVINGS_H

#include "diagnose/peak.h"
#include "diagnose/peaks/idle_buffers.h"

/* Adds them to the peak, the best first. `all` becomes the plan that makes every one of them. */
void savings_find(struct diagnosis *diagnosis, const struct idle_buffers *idle, struct peak *peak, release_plan *all);

/* saving_advice.c. The first is for a saving that has all else. */
void saving_advice_give(struct diagnosis *diagnosis, const struct peak *peak, struct saving *saving);
name_id saving_advice_for_none(struct diagnosis *diagnosis, const struct peak *peak);

#endif
