/* Frees what is proved dead, so that a leaking job lives. docs/contain.md has the rules.
 *
 * This folder is the only one that changes the job's objects, and only where it was asked to. */
#ifndef STANCH_AGENT_CONTAIN_CONTAIN_H
#define STANCH_AGENT_CONTAIN_CONTAIN_H

#include <stdbool.h>

/* Call it at a safe point. Returns false if an exception of the job's own is now set. */
bool contain_serve(bool step_has_ended);
/* Just after an attempt, a snapshot would show too few steps of the leak. Returns true if it will take one later. */
bool contain_takes_snapshot(void);

#endif
