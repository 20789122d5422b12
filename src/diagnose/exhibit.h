/* Opens a diagnosed job's record again, for the views that show more of it than the findings. */
#ifndef STANCH_DIAGNOSE_EXHIBIT_H
#define STANCH_DIAGNOSE_EXHIBIT_H

#include <limits.h>

#include "diagnose/analysis.h"
#include "diagnose/finding.h"
#include "record/folder.h"

/* One snapshot, worked through. */
struct exhibit {
    long pid;
    char path[PATH_MAX];
    char damage[PATH_MAX]; /* what was wrong with a snapshot that was passed over */
    struct timeline timeline;
    struct graph graph;
    struct analysis analysis;
};

/* Free the timeline whatever this returns. */
bool exhibit_read_timeline(const struct diagnosis *diagnosis, const struct process *process, struct timeline *out);
/* The newest of process `pid`. For 0, the newest of a process with the first finding, or else of any. */
bool exhibit_open(const struct diagnosis *diagnosis, const struct listing *runs, long pid, struct exhibit *out);
void exhibit_close(struct exhibit *exhibit);

#endif
