/* The hooks on the C allocator and on mappings. */
#ifndef STANCH_AGENT_ALLOC_MALLOC_HOOKS_H
#define STANCH_AGENT_ALLOC_MALLOC_HOOKS_H

#include <stdint.h>

#include "agent/contract.h"

void malloc_hooks_install(struct allocator *table);
void hooks_remove(void);
enum hold { HOLD_FOR_PROOF = 1 << 0, HOLD_FOR_CLONE = 1 << 1, HOLD_ANY = HOLD_FOR_PROOF | HOLD_FOR_CLONE };
/* Between these two calls, other threads wait before they free anything, so that this one can read what it does not
 * own. They wait only so long: once hooks_frees_are_held is false, nothing more may be read. */
void hooks_hold_frees(enum hold hold);
void hooks_release_frees(enum hold hold);
bool hooks_frees_are_held(enum hold hold);
/* After a late start: counts the free of each block that the ledger does not know, under this site. */
void malloc_hooks_count_older(uint32_t site);
/* For a snapshot's child, in which another thread may have left the real allocator locked: from now on blocks come
 * straight from the kernel and are never freed. */
void hooks_bypass_allocator(void);

#endif
