/* What retained the most in one of a job's snapshots. */
#ifndef STANCH_DIAGNOSE_QUERIES_RETAINERS_H
#define STANCH_DIAGNOSE_QUERIES_RETAINERS_H

#include "diagnose/queries/answer.h"
#include "record/folder.h"

struct retainers {
    long pid;
    struct answer answer; /* with no holders if the record has no snapshot */
};

void retainers_find(struct diagnosis *diagnosis, const struct listing *runs, struct retainers *out);

#endif
