/* Adds frames and sites to the timeline, each only once. */
#ifndef STANCH_AGENT_LEDGER_SITES_H
#define STANCH_AGENT_LEDGER_SITES_H

#include "agent/stacks/stacks.h"

/* Identities that no stack has. */
enum { SITES_OF_ALIGNED = 1 << 30, SITES_OF_OLDER };

/* These need the lock. */
uint32_t sites_add_location(struct location location);
uint32_t sites_add_frame(uint32_t caller, uint32_t location);
/* Sites come in pairs, of which the second is for small objects. Returns the first. */
uint32_t sites_add(uint64_t identity, uint32_t frame, uint8_t space);

/* The site that stands for the blocks from before a late start. */
uint32_t sites_add_older(uint8_t space);

/* The site for the stack's blocks in this space. Takes the lock if it is new. */
uint32_t sites_in_space(struct stack *stack, uint8_t space);

#endif
