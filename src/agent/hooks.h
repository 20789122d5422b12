/* The hooks on the C allocator and on mappings. */
#ifndef STANCH_AGENT_HOOKS_H
#define STANCH_AGENT_HOOKS_H

#include <stdint.h>

#include "agent/allocator.h"

void hooks_install(struct allocator *table);
void hooks_remove(void);
/* Between these two calls, other threads wait before they free anything, so that this one can read what it does not
 * own. They wait only so long: once hooks_frees_are_held is false, nothing more may be read. */
void hooks_hold_frees(bool hold);
bool hooks_frees_are_held(void);
/* After a late start: counts the free of each block that the ledger does not know, under this site. */
void hooks_count_older(uint32_t site, size_t (*size_of)(void *));
/* For a snapshot's child, in which another thread may have left the real allocator locked: from now on blocks come
 * straight from the kernel and are never freed. */
void hooks_bypass_allocator(void);

#endif
