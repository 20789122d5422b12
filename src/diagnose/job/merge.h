/* Makes one finding of a cause that several processes share, and one note of a subject. */
#ifndef STANCH_DIAGNOSE_JOB_MERGE_H
#define STANCH_DIAGNOSE_JOB_MERGE_H

#include "diagnose/job/suppressions.h"

/* Afterwards findings are in the report's order, each with the figures of the process in which it is largest. */
void merge_all(struct diagnosis *diagnosis, const struct suppressions *suppressions);

#endif
