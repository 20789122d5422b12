/* Finds the blocks that no hook entered, such as those from before a late start, in a process that stands still. */
#ifndef STANCH_HEAP_OLDER_BLOCKS_H
#define STANCH_HEAP_OLDER_BLOCKS_H

#include "heap/heap.h"

/* Adds them to the heap, and drops the blocks whose frees were missed. `pool_at` gives the size of the pool of small
 * objects at a page, or 0. Returns false if some could not be found. */
bool older_blocks_add(struct heap *heap, size_t (*pool_at)(uintptr_t page));
/* Adds only the blocks of glibc's heaps that were asked for with less than `limit` bytes, and that the heap lacks. */
bool older_blocks_add_small(struct heap *heap, size_t limit);

#endif
