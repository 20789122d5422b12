/* What every hook does with a new block: it finds the stack, counts any step that has begun, and enters the block. */
#ifndef STANCH_AGENT_ALLOC_TRACKING_H
#define STANCH_AGENT_ALLOC_TRACKING_H

#include "agent/ledger/ledger.h"

/* Returns false for a small object that is not tracked after all, as in an import. */
bool tracking_enter(const void *block, size_t size, bool pooled);
/* The same for a block that malloc's hooks do not see, which is not entered yet. Returns its entry. */
struct live_block tracking_observe(const void *block, size_t size, uint8_t space);
/* Nine in ten calls are for a small block with nothing else to it, such as a new stack. This counts such a block at
 * half the cost, and returns false, with nothing done, for any other. */
bool tracking_enter_plainly(const void *block, size_t size, bool pooled);
/* These two are for a block below SHADOW_LARGE_BLOCK that holds no tensor's data. The first is the short cut: it says,
 * before the block is made, that it needs no more than this count of its work. The second returns whether it entered
 * it. */
bool tracking_skips(size_t size);
bool tracking_enter_or_skip(const void *block, size_t size);

/* Live bytes, of which some are tensors' data or on a device, and a number of Python's small objects. */
struct counted {
    int64_t blocks;
    int64_t tensors;
    int64_t objects;
};

/* These need the lock. MODE_COUNT has no stacks. After the first it enters blocks under new sites, so that the count of
 * the second does not fall when older blocks are freed. */
void tracking_count_anew(void);
struct counted tracking_counted(void);

#endif
