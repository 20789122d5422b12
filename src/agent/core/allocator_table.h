/* The table through which the job's calls of malloc and its relatives go, and what can be done to it. */
#ifndef STANCH_AGENT_CORE_ALLOCATOR_TABLE_H
#define STANCH_AGENT_CORE_ALLOCATOR_TABLE_H

#include <stdint.h>

#include "agent/contract.h"

enum hold { HOLD_FOR_PROOF = 1 << 0, HOLD_FOR_CLONE = 1 << 1, HOLD_ANY = HOLD_FOR_PROOF | HOLD_FOR_CLONE };

/* The hooks read these two: what the table had before them, and a set of enum hold. */
extern struct allocator next_allocator;
extern uint8_t frees_held;

void allocator_table_install(struct allocator *table, struct allocator hooks);
void allocator_table_restore(void);
/* For a snapshot's child, in which another thread may have left the real allocator locked: from now on blocks come
 * straight from the kernel and are never freed. */
void allocator_table_bypass(void);

/* Between these two calls, other threads wait before they free anything, so that this one can read what it does not
 * own. They wait only so long: once allocator_table_holds_frees is false, nothing more may be read. */
void allocator_table_hold_frees(enum hold hold);
void allocator_table_release_frees(enum hold hold);
bool allocator_table_holds_frees(enum hold hold);
/* For a hook that has found frees_held set. */
__attribute__((cold)) void allocator_table_wait_to_free(void);

#endif
