/* Adds frames and sites to the timeline, each only once. */
#ifndef STANCH_AGENT_LEDGER_SITES_H
#define STANCH_AGENT_LEDGER_SITES_H

#include "agent/core/call_stack.h"
#include "agent/core/recording.h"

/* Identities that no stack has. */
enum { SITES_OF_OLDER = 1 << 30, SITES_OF_COUNTS, MOST_SITES_OF_COUNTS = 2048 };

/* Sites come in pairs, of which the second counts Python's small objects. So a hook can tell the sort of a site without
 * the timeline, which needs the lock. */
enum { SITES_IN_A_PAIR = 2 };

static inline uint32_t sites_plain_of(uint32_t site) { return site - (site - SITE_FIRST_STACK) % SITES_IN_A_PAIR; }
static inline uint32_t sites_pooled_of(uint32_t site) { return sites_plain_of(site) + 1; }

static inline bool sites_is_pooled(uint32_t site) {
    return site >= SITE_FIRST_STACK ? site == sites_pooled_of(site) : site == SITE_OTHER_OBJECTS;
}

/* These need the lock. */
uint32_t sites_add_location(struct location location);
uint32_t sites_add_frame(uint32_t caller, uint32_t location);
/* Returns the plain site of the pair. */
uint32_t sites_add(uint64_t identity, struct site plain);

/* What sites_in_space has given for a stack with this site, or 0. */
uint32_t sites_find_in_space(uint32_t site, uint8_t space);

/* The site that stands for the blocks from before a late start. */
uint32_t sites_add_older(uint8_t space);
/* The site for as much of a resource as the kernel has and no hook saw. */
uint32_t sites_add_unattributed(uint8_t resource);

/* The site for the stack's blocks in this space. Takes the lock if it is new. */
uint32_t sites_in_space(struct stack *stack, uint8_t space);
/* These two take it always. The first gives the site with the same stack, or 0 if the agent is off. */
uint32_t sites_of_resource(uint32_t site, uint8_t resource);
uint8_t sites_resource(uint32_t site);

#endif
