/* Live bytes for each site. The hooks call this for every block; none of it takes the lock. */
#ifndef STANCH_AGENT_LEDGER_LEDGER_H
#define STANCH_AGENT_LEDGER_LEDGER_H

#include "agent/ledger/shadow.h"
#include "agent/ledger/tallies.h"

/* These five need the lock. */
void ledger_start(void);
void ledger_make_room(size_t sites);
void ledger_restart(void);
/* Forgets every block. */
void ledger_clear(void);
/* Appends a change to the timeline for each site whose totals moved. Returns the live bytes of all sites. */
int64_t ledger_add_changes(void);

/* Tells the ledger where to see whether the collector is running. */
void ledger_watch_collector(const int *collecting);

/* Finds the calling thread's site, counts any step that has begun, and enters the block. Returns false for a
 * small object that is not tracked after all, as in an import. */
bool ledger_allocated(const void *block, size_t size, bool pooled);
/* The same for a block that malloc's hooks do not see, which is not entered yet. Returns its entry. */
struct live_block ledger_observe(const void *block, size_t size, uint8_t space);
/* Call it before the real free, or another thread may be given the address first. */
struct live_block ledger_freed(const void *block);
/* Nine in ten calls are for a small block with nothing else to it, such as a new stack or a collection. These two count
 * such a block at half the cost, and return false, with nothing done, for any other. */
bool ledger_allocated_plainly(const void *block, size_t size);
bool ledger_freed_plainly(const void *block);
/* Enters a block under a site that is already known. */
void ledger_enter(const void *block, struct live_block entry);
/* Counts the free of a block that is not in the map of live blocks. */
void ledger_count_free(struct live_block entry);
/* Brings `work` up to date with the calling thread's allocations. */
void ledger_add_work(void);
bool ledger_is_collecting(void);
void ledger_adjust(uint32_t site, int64_t bytes);
/* Needs the lock. The live bytes of the blocks that were seen to be allocated: all of them, and those that
 * MODE_COUNT takes for a tensor's. */
struct ledger_totals {
    int64_t all;
    int64_t tensors;
};
struct ledger_totals ledger_totals(void);
/* Likewise. Adds the live bytes of each space. */
void ledger_live(int64_t of_space[SPACE_COUNT]);
/* The live bytes of all blocks of a page or more, at this very moment. */
int64_t ledger_large_bytes(void);

#endif
