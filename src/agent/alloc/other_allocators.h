/* Allocators such as jemalloc and tcmalloc have ways in that do not pass the preloaded library: C++'s new and delete,
 * and malloc itself if they come first in LD_PRELOAD. */
#ifndef STANCH_AGENT_ALLOC_OTHER_ALLOCATORS_H
#define STANCH_AGENT_ALLOC_OTHER_ALLOCATORS_H

#include <stdint.h>

#include "agent/contract.h"

/* Leads all of those through `table`, for good. Call it before the hooks go in. Returns false if malloc cannot be. */
bool other_allocators_divert(struct allocator *table);
/* The same for new and delete alone, where the calls of the table's malloc are hooked in another way. */
void other_allocators_divert_operators(struct allocator *table);
/* What such an allocator says that it keeps for reuse, or 0. Takes its locks. */
uint64_t other_allocators_free(void);

#endif
