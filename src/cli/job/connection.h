/* Gets a connection to a running Python process. python/stanch/_attach.py is at its other end. */
#ifndef STANCH_CLI_JOB_CONNECTION_H
#define STANCH_CLI_JOB_CONNECTION_H

#include "cli/job/launch.h"

/* A socket, or -1 after saying why not. */
int connection_job(pid_t pid, const struct launch *launch);

#endif
