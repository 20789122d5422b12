/* Clones the process. The child reads the heap and writes its graph while the job goes on.
 *
 * This folder takes snapshots. The job must not be able to tell, so all that is slow or risky happens in the child. */
#ifndef STANCH_AGENT_SNAPSHOT_SNAPSHOT_H
#define STANCH_AGENT_SNAPSHOT_SNAPSHOT_H

#include "agent/snapshot/snapshot_child.h"

/* A snapshot for a leak or a dead model must be taken between two bytecodes, with the GIL. The others may be taken
 * anywhere outside the agent's lock, even in a signal handler. Returns false if it failed for a shortage that may pass.
 */
bool snapshot_take(enum purpose purpose, struct failed_allocation failed);
void snapshot_take_peak(uint8_t device);
/* For stanch.why() and stanch.top(), with the GIL. */
void snapshot_ask(void *target);
/* Notes in the record if a child was killed. Returns whether any is still at work. */
bool snapshot_reap(void);
void snapshot_prepare_fork(void);

#endif
