/* Starts a job with the agent in it, recording into a new folder.
 *
 * This folder is what `run` and `attach` do beside a living job. Nothing that fails here may change the job or its
 * status. */
#ifndef STANCH_CLI_JOB_LAUNCH_H
#define STANCH_CLI_JOB_LAUNCH_H

#include <limits.h>
#include <sys/types.h>

#include "cli/judging.h"
#include "record/timeline_file.h"

struct launch {
    char folder[PATH_MAX]; /* as the user would type it */
    char absolute[PATH_MAX];
    char package[PATH_MAX]; /* where Stanch is installed */
    char link[PATH_MAX];    /* a stand-in for the preloaded library's path, if that needs one */
    struct timeline facts;
    struct timeline_writer writer;
};

/* Makes the run's folder under `parent`. The second also sets the environment for a job. They say why if they fail. */
bool launch_make_record(struct launch *launch, const char *parent, const struct judging *judging);
bool launch_prepare(struct launch *launch, const char *parent, const struct judging *judging);
/* 0 if the command can be run, else the status of a shell that tried, after saying why. */
int launch_check_command(const char *command);
/* For a forked child. */
_Noreturn void launch_exec(char **command);
/* Marks the run as ended, and waits for its snapshots to be written. */
void launch_finish(struct launch *launch);
/* Removes the run's folder. */
void launch_abandon(struct launch *launch);

#endif
