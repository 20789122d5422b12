/* Hooks the allocator of a process that was started with no preload, through its libraries' import tables. */
#ifndef STANCH_AGENT_ALLOC_LATE_START_H
#define STANCH_AGENT_ALLOC_LATE_START_H

#include "agent/contract.h"

/* These need the GIL. The agent must be on for the first, which returns false if Python's own frees cannot be seen. */
bool late_start_hook(event_receiver *receiver);
void late_start_hook_new_libraries(void);
void late_start_unhook(void);
/* Needs the lock. Forgets every block, so that all are older ones. */
void late_start_forget_blocks(void);

#endif
