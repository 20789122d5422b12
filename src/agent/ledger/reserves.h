/* What the allocators that keep freed memory have reserved in each space. */
#ifndef STANCH_AGENT_LEDGER_RESERVES_H
#define STANCH_AGENT_LEDGER_RESERVES_H

#include "agent/core/recording.h"

/* Each is written under the lock of the allocator that it is about, or under the agent's. */
struct reserve_counts {
    int64_t reserved;
    int64_t allocated;
    int64_t waiting;
    int64_t in_pools;
    int64_t unseen;
    uint32_t pool_site;
    uint64_t capacity;
};

/* PyTorch's, and those of the allocators that use stanch.h. */
extern struct reserve_counts reserves_of_torch[SPACE_COUNT];
extern struct reserve_counts reserves_of_others[SPACE_COUNT];

/* Needs the lock. Appends a row to the timeline for each space whose counts have moved, and
 * returns whether what waits on a stream may have changed. */
bool reserves_add_rows(void);

#endif
