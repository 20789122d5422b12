/* `stanch run --stop-at`: signals the job once, when a process's resident memory or one of its devices passes a size.
 */
#ifndef STANCH_AGENT_CEILING_H
#define STANCH_AGENT_CEILING_H

#include "agent/agent.h"

extern uint64_t ceiling_bytes; /* 0 for none */

void ceiling_start(void);
/* Called at each tick, outside the lock. Unless it `must`, it looks only if large blocks have grown. */
void ceiling_check(bool must);

#endif
