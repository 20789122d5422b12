/* The live bytes and blocks of each site. A busy thread counts in a lane of its own, with no atomic addition and no
 * cache line in common with another. A site's figures are the sum over the lanes. */
#ifndef STANCH_AGENT_LEDGER_TALLIES_H
#define STANCH_AGENT_LEDGER_TALLIES_H

#include "agent/core/recording.h"

/* Lanes are small, since a ulimit counts their address space. Later sites use the shared tallies. */
enum { MOST_SITES = 1 << 19, SITES_PER_LANE = 1 << 16 };

struct tally {
    int64_t bytes;
    int64_t blocks;
};

/* These need the lock. */
void tallies_start(void);
void tallies_make_room(size_t sites);
void tallies_mark_all_moved(void);
void tallies_clear(void);
struct tally tallies_of(uint32_t site);
/* Visits the sites that were added to since the last call, in order. */
void tallies_each_moved(void (*visit)(uint32_t site));

/* In the child, before its second thread. */
void tallies_see_fork(void);
void tallies_add(uint32_t site, struct tally change);
/* The same for a site below SITES_PER_LANE, given the thread's lane. */
void tallies_add_in(struct lane *lane, uint32_t site, struct tally change);

#endif
