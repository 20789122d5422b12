/* Gets a connection to a running Python process. python/stanch/_attach.py is at its other end. */
#ifndef STANCH_CLI_REACH_H
#define STANCH_CLI_REACH_H

#include "cli/launch.h"

/* A socket, or -1 after saying why not. */
int reach_job(pid_t pid, const struct launch *launch);

#endif
