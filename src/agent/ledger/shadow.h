/* The live-block map: a side table indexed by address, so that it needs no lock and leaves the blocks as they are.
 *
 * A thread touches only the entry of a block that it owns at that moment. Blocks must start at least 32 bytes apart. */
#ifndef STANCH_AGENT_LEDGER_SHADOW_H
#define STANCH_AGENT_LEDGER_SHADOW_H

#include "agent/core/hot.h"
#include "base/vec.h"

enum { SHADOW_SITE_BITS = 20, SHADOW_SMALLEST_BLOCK = 24, SHADOW_LARGE_BLOCK = 1024 };

struct live_block {
    uint64_t size;
    uint32_t site; /* 0 for no block */
    uint32_t born;
};

/* What else is known of a large block. A new entry has no tags. */
enum block_tag {
    TAG_MAPPING = 1 << 0, /* from mmap, so that a part of it can go */
    TAG_TENSOR = 1 << 1,  /* it holds only data */
    TAG_ARRAY = 1 << 2,   /* it is NumPy's, and holds only data unless its items are objects */
};

struct large_block {
    uintptr_t address;
    uint64_t size; /* 0 for no block */
    unsigned tags;
};

/* The size to ask an allocator for, so that blocks start far enough apart. */
static inline size_t shadow_padded(size_t size) { return size < SHADOW_SMALLEST_BLOCK ? SHADOW_SMALLEST_BLOCK : size; }

/* Returns false if the kernel has no memory for the table. `replaced` is a block whose free was never seen. A small
 * block of SITE_IMPORT takes an eighth of the room if its size is in whole words, and then has no birth. */
bool shadow_put(uintptr_t address, struct live_block block, struct live_block *replaced);
struct live_block shadow_get(uintptr_t address);
struct live_block shadow_take(uintptr_t address);
/* Short cuts for a block below SHADOW_LARGE_BLOCK. They return false, with nothing done, in all but the plain case. */
bool shadow_lacks_small(uintptr_t address);
bool shadow_put_small(uintptr_t address, struct live_block block);
/* The block must not be empty, must have been born then, and must have a site below `site_limit`, a power of two. */
bool shadow_take_small(uintptr_t address, uint32_t born, uint32_t site_limit, struct live_block *out);
void shadow_tag(uintptr_t address, enum block_tag tag);
/* The first large block that starts in this range, and the last. */
struct large_block shadow_first_large(uintptr_t start, uintptr_t end);
struct large_block shadow_last_large(uintptr_t start, uintptr_t end);
/* Visits the blocks in order of address. */
void shadow_each(void (*visit)(void *context, uintptr_t address, struct live_block block), void *context);
/* Forgets them all, and gives back the memory. A thread that is still at work in the map comes to no harm. */
void shadow_clear(void);
/* Gives back the memory for small blocks in a range where none starts, and none will meanwhile. */
void shadow_release_small(uintptr_t start, uintptr_t end);
/* Visits the memory that the map itself takes. */
void shadow_each_table(void (*visit)(void *context, uintptr_t start, size_t size), void *context);
size_t shadow_mapped_bytes(void);
/* Gives back the address space too, once and for good. It waits half a second for threads that are still in the map. */
void shadow_unmap(void);

#endif
