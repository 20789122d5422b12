/* Opens a diagnosed job's record again, for the views that show more of it than the findings. */
#ifndef STANCH_DIAGNOSE_QUERIES_REOPENED_RECORD_H
#define STANCH_DIAGNOSE_QUERIES_REOPENED_RECORD_H

#include <limits.h>

#include "diagnose/finding.h"
#include "diagnose/holders/analysis.h"
#include "record/folder.h"

/* One snapshot, worked through. */
struct reopened {
    long pid;
    char path[PATH_MAX];
    char damage[PATH_MAX]; /* what was wrong with a snapshot that was passed over */
    struct timeline timeline;
    struct graph graph;
    struct analysis analysis;
};

/* Free the timeline whatever this returns. */
bool reopened_read_timeline(const struct diagnosis *diagnosis, const struct process *process, struct timeline *out);
/* The newest of process `pid`. For 0, the newest of a process with the first finding, or else of any. */
bool reopened_open(const struct diagnosis *diagnosis, const struct listing *runs, long pid, struct reopened *out);
void reopened_close(struct reopened *reopened);

#endif
