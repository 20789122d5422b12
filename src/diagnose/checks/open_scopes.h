/* Begins whose ends were still overdue when the record stopped. They need no trend and no snapshot. */
#ifndef STANCH_DIAGNOSE_CHECKS_OPEN_SCOPES_H
#define STANCH_DIAGNOSE_CHECKS_OPEN_SCOPES_H

#include "diagnose/finding.h"
#include "trend/suspects.h"

/* `main` is what the job's steps are counted in, or what comes nearest. */
void open_scopes_find(struct diagnosis *diagnosis, const struct timeline *timeline, const struct suspects *steps);
bool open_scopes_have_capture(const struct timeline *timeline, uint8_t space);
/* The stretch in whose steps those findings are counted. */
uint32_t open_scopes_clock(const struct loops *loops);

#endif
