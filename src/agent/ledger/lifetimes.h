/* For --peak: when each large block is made, last used and freed. All of this needs the lock. */
#ifndef STANCH_AGENT_LEDGER_LIFETIMES_H
#define STANCH_AGENT_LEDGER_LIFETIMES_H

#include "agent/core/recording.h"

/* Takes all but the moments. Returns false once there are too many. */
bool lifetimes_begin(uintptr_t address, struct lifetime life);
/* These pass over a block that is not traced. `flags` are added to its own. */
void lifetimes_use(uintptr_t address, uint32_t site, uint8_t flags);
void lifetimes_end(uintptr_t address, uint8_t flags);
/* 0 for such a block. */
uint32_t lifetimes_birth_of(uintptr_t address);
/* At the end of the record, writes those that are left. */
void lifetimes_finish(void);

#endif
