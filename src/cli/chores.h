/* What `stanch run` does beside the job. Each chore runs in a child, so that signals are passed on meanwhile. */
#ifndef STANCH_CLI_CHORES_H
#define STANCH_CLI_CHORES_H

#include "cli/launch.h"

struct chores {
    const char *metrics; /* the file for Prometheus, or NULL */
    int stop_signal;     /* for --stop-at, until it has been sent; or 0 */
    pid_t child;
    long next_metrics;
};

/* Passes on a request from `stanch snapshot` and the signal of --stop-at, and rewrites the metrics now and then. Call
 * it about once a second. */
void chores_poll(struct chores *chores, const struct launch *launch);
void chores_stop(struct chores *chores);
/* Replaces the file in one step, so that a collector never reads half of it. Says why if it fails. */
bool chores_write_metrics(const char *path, const struct diagnosis *diagnosis);

#endif
