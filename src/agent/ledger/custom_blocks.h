/* The blocks of allocators that use stanch.h. They may be of any size and lie inside other blocks, so they are kept
 * apart from the map of live blocks. */
#ifndef STANCH_AGENT_LEDGER_CUSTOM_BLOCKS_H
#define STANCH_AGENT_LEDGER_CUSTOM_BLOCKS_H

#include "agent/ledger/ledger.h"

bool custom_blocks_is_plausible(const void *start, size_t size);

/* These take the lock. */
void custom_blocks_add_region(const void *start, size_t size, uint8_t space);
void custom_blocks_remove_region(const void *start, size_t size, uint8_t space);
void custom_blocks_allocated(const void *block, struct live_block entry, uint8_t space);
void custom_blocks_freed(const void *block);

/* These need it. */
void custom_blocks_clear(void);
bool custom_blocks_have(uintptr_t address);

/* For a snapshot's child. Visits these and the map's blocks in order of address, and cuts short a block that has one of
 * these inside it. */
void custom_blocks_each_with_others(void (*visit)(void *context, uintptr_t address, struct live_block block),
                                    void *context);

#endif
