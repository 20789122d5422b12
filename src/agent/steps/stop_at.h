/* `stanch run --stop-at`: signals the job once, when a process's resident memory or one of its devices passes a size.
 */
#ifndef STANCH_AGENT_STEPS_STOP_AT_H
#define STANCH_AGENT_STEPS_STOP_AT_H

#include "agent/core/recording.h"

extern uint64_t stop_at_bytes; /* 0 for none */

/* The first process to reach the size calls `on_reaching`, before the signal. */
void stop_at_start(void (*on_reaching)(void));
/* Called at each tick and large block, outside the lock. Unless it `must`, it looks only if large blocks have grown. A
 * new one is `untouched`, and not resident yet. */
void stop_at_check(bool must, uint64_t untouched);

#endif
