/* `stanch run --stop-at`: signals the job once, when a process's resident memory or one of its devices passes a size.
 */
#ifndef STANCH_AGENT_STEPS_STOP_AT_H
#define STANCH_AGENT_STEPS_STOP_AT_H

#include "agent/core/recording.h"

extern uint64_t stop_at_bytes; /* 0 for none */

void stop_at_start(void);
/* Called at each tick, outside the lock. Unless it `must`, it looks only if large blocks have grown. */
void stop_at_check(bool must);

#endif
