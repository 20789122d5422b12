/* Allocators such as jemalloc and tcmalloc have ways in that do not pass the preloaded library: C++'s new and delete,
 * and malloc itself if they come first in LD_PRELOAD. */
#ifndef STANCH_AGENT_RIVALS_H
#define STANCH_AGENT_RIVALS_H

#include "agent/allocator.h"

/* Leads all of those through `table`, for good. Call it before the hooks go in. Returns false if malloc cannot be. */
bool rivals_divert(struct allocator *table);
/* The same for new and delete alone, where the calls of the table's malloc are hooked in another way. */
void rivals_divert_operators(struct allocator *table);

#endif
