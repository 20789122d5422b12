/* The ledger's entries for mappings. Unlike other blocks, they are counted in pages, and can be cut anywhere. */
#ifndef STANCH_AGENT_ALLOC_MAPPED_BLOCKS_H
#define STANCH_AGENT_ALLOC_MAPPED_BLOCKS_H

#include "agent/ledger/shadow.h"

struct mapped_piece {
    uintptr_t start;
    struct live_block entry;
};

/* What a mapping with these arguments is, if it is not a block of memory. */
uint8_t mapped_blocks_resource(int protection, int flags, int descriptor);
/* Enters a new mapping under the calling thread's site. */
void mapped_blocks_add(void *start, size_t size, uint8_t resource);
/* Remembers whose code set address space aside. The second gives an address in that code, or 0. */
void mapped_blocks_see_reservation(void *start, size_t size, const void *caller);
uintptr_t mapped_blocks_maker(uintptr_t address);
/* Takes the range out of every mapping that reaches into it. Returns the first piece that went, if any did. */
struct mapped_piece mapped_blocks_remove(void *pages, size_t size);
/* For a call that has failed. */
void mapped_blocks_restore(struct mapped_piece piece);

#endif
