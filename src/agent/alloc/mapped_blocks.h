/* The ledger's entries for mappings. Unlike other blocks, they are counted in pages, and can be cut anywhere. */
#ifndef STANCH_AGENT_ALLOC_MAPPED_BLOCKS_H
#define STANCH_AGENT_ALLOC_MAPPED_BLOCKS_H

#include "agent/ledger/shadow.h"

struct mapped_piece {
    uintptr_t start;
    struct live_block entry;
};

/* Enters a new mapping under the calling thread's site. */
void mapped_blocks_add(void *start, size_t size);
/* Takes the range out of every mapping that reaches into it. Returns the first piece that went, if any did. */
struct mapped_piece mapped_blocks_remove(void *pages, size_t size);
/* For a call that has failed. */
void mapped_blocks_restore(struct mapped_piece piece);

#endif
