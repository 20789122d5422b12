/* Prints a long job's first finding as soon as it is known. Each look is a child process, so that it can neither delay
 * a signal nor take `stanch run` down with it. */
#ifndef STANCH_CLI_JOB_EARLY_FINDING_H
#define STANCH_CLI_JOB_EARLY_FINDING_H

#include "cli/job/launch.h"

/* What piles up before a job's first step may be its data being loaded, and must not silence a later finding. */
enum news { NEWS_NONE, NEWS_TENTATIVE, NEWS_FIRM };

struct early {
    pid_t child;
    enum news told;
    uint64_t graphs; /* a digest of the snapshots that the latest look saw */
    long next_look;  /* in seconds */
    long pause;
};

/* Call it about once a second while the job runs. */
void early_finding_poll(struct early *early, const struct launch *launch);
void early_finding_stop(struct early *early);

#endif
