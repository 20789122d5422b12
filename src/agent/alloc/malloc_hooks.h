/* The hooks on the C allocator and on mappings.
 *
 * This folder has the hooks by which the host's allocations come in. Each keeps its function's contract, errno
 * included, and hands the block to tracking.h. */
#ifndef STANCH_AGENT_ALLOC_MALLOC_HOOKS_H
#define STANCH_AGENT_ALLOC_MALLOC_HOOKS_H

#include <stdint.h>

#include "agent/contract.h"

void malloc_hooks_install(struct allocator *table);
/* After a late start: counts the free of each block that the ledger does not know, under this site. */
void malloc_hooks_count_older(uint32_t site);

#endif
