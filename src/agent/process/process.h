/* The agent's life in a process: its start, forks and exit, and the work that it does at safe points.
 *
 * This folder sets the ones before it to work. It is called from outside hooks, but in a program with no Python. */
#ifndef STANCH_AGENT_PROCESS_PROCESS_H
#define STANCH_AGENT_PROCESS_PROCESS_H

#include "agent/core/safe_point.h"

/* Turns the agent on, with its tables made if this is the first time. `library` is its own path. */
bool process_start(const char *folder, const char *library);
/* Needs the lock. */
void process_end_record(void);

/* safe_point_python.c and safe_point_native.c each have their own of these. The first is called in a preloaded agent,
 * once its tables are ready and before its hooks are in. `is_marked` says whether a program with no Python uses
 * stanch.h. */
void process_meet_language(bool is_marked);
extern const struct safe_point_server process_safe_point_server;

#endif
