/* What `stanch run` does beside the job. Each chore runs in a child, so that signals are passed on meanwhile. */
#ifndef STANCH_CLI_JOB_BACKGROUND_TASKS_H
#define STANCH_CLI_JOB_BACKGROUND_TASKS_H

#include "cli/job/launch.h"

struct tasks {
    const char *metrics; /* the file for Prometheus, or NULL */
    int stop_signal;     /* for --stop-at, until it has been sent; or 0 */
    bool has_finding;    /* one has been told while the job runs */
    pid_t child;
    long next_metrics;
    long next_meter; /* negative if the machine has no devices to ask about */
    long began;
};

/* Passes on a request from `stanch snapshot` and the signal of --stop-at, and rewrites the metrics and reads the
 * devices now and then. Call it about once a second. */
void background_tasks_poll(struct tasks *tasks, const struct launch *launch);
void background_tasks_stop(struct tasks *tasks);
/* Replaces the file in one step, so that a collector never reads half of it. Says why if it fails. */
bool background_tasks_write_metrics(const char *path, const struct diagnosis *diagnosis);

#endif
