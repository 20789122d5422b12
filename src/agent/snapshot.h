/* Clones the process. The child reads the heap and writes its graph while the job goes on. */
#ifndef STANCH_AGENT_SNAPSHOT_H
#define STANCH_AGENT_SNAPSHOT_H

#include "agent/snapshot_child.h"

/* A snapshot for a leak must be taken between two bytecodes, with the GIL. The others may be taken anywhere outside
 * the agent's lock, even in a signal handler. */
void snapshot_take(enum purpose purpose, struct failed_allocation failed);
/* Collects the children that have ended, and notes in the record why any of them failed. */
void snapshot_reap(void);
void snapshot_restart(void);

#endif
