/* Whether the processes that were seen are enough to judge the job. */
#ifndef STANCH_DIAGNOSE_JOB_COVERAGE_H
#define STANCH_DIAGNOSE_JOB_COVERAGE_H

#include "diagnose/finding.h"

/* Sets the diagnosis's step and ranks, tells subprocesses from main ones, and notes what is missing. */
void coverage_judge(struct diagnosis *diagnosis, bool one_host);
/* Writes the ranks of these processes as "0-3, 7", and returns how many they are. */
size_t coverage_spell_ranks(const struct diagnosis *diagnosis, const id_vec *processes, text *out);

#endif
