/* Live bytes for each site. The hooks call this for every block; none of it takes the lock.
 *
 * This folder counts. It is told the site of each block, and knows nothing of steps or hooks. */
#ifndef STANCH_AGENT_LEDGER_LEDGER_H
#define STANCH_AGENT_LEDGER_LEDGER_H

#include "agent/ledger/shadow.h"
#include "agent/ledger/tallies.h"

/* A page. */
enum { LARGE_BLOCK = 4096 };

/* These four need the lock. */
void ledger_start(void);
void ledger_make_room(size_t sites);
/* Forgets every block. */
void ledger_clear(void);
/* Appends a change to the timeline for each site whose totals moved. Returns the live bytes of all sites. */
int64_t ledger_add_changes(void);

/* It is called as the agent is about to stop, for want of memory to enter a block of this size. */
void ledger_on_exhaustion(void (*handler)(size_t size));
/* It is told of each block of SMALLEST_TRACED or more while that is in the ledger, and may take the lock. */
typedef void large_block_observer(const void *block, struct live_block entry, bool is_freed);
void ledger_observe(large_block_observer *own);
/* Tells the ledger where to see whether the collector is running. */
void ledger_watch_collector(const int *collecting);

/* Call it before the real free, or another thread may be given the address first. */
struct live_block ledger_freed(const void *block);
/* The same at half the cost, for a small block that is younger than the last sample, outside a collection. It returns
 * false, with nothing done, for any other. */
bool ledger_freed_plainly(const void *block);
/* Enters a block under a site that is already known. */
void ledger_enter(const void *block, struct live_block entry);
/* Counts the free of a block that is not in the map of live blocks. */
void ledger_count_free(struct live_block entry);
/* Brings `work` up to date with the calling thread's allocations. */
void ledger_add_work(void);
bool ledger_is_collecting(void);
void ledger_adjust(uint32_t site, int64_t bytes);
/* Needs the lock. The live bytes of the blocks that were seen to be allocated, or of such small objects of Python's. */
int64_t ledger_seen_bytes(bool pooled);
/* Likewise. Whether a site has this line among its innermost few, and the live blocks and small objects of all such. */
enum { INNERMOST_FRAMES = 4 };
bool ledger_is_made_at(uint32_t site, name_id file, uint32_t line);
int64_t ledger_blocks_made_at(name_id file, uint32_t line);
/* Likewise. The blocks and arenas on the host. */
struct tally ledger_on_host(void);
/* The live bytes of all blocks of a page or more, at this very moment. */
int64_t ledger_large_bytes(void);

#endif
