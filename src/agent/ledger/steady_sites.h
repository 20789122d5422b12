/* Nine in ten allocations are small blocks that are gone within the step, and a healthy job needs none of them in the
 * ledger. Under a site that has long been *steady*, only a sample of them is entered, and the rest are *skipped*. The
 * sample is enough to show when the site begins to keep blocks, and from then on it has them all entered again.
 *
 * A snapshot finds the skipped blocks by walking glibc's heaps, with no site and no date. */
#ifndef STANCH_AGENT_LEDGER_STEADY_SITES_H
#define STANCH_AGENT_LEDGER_STEADY_SITES_H

#include "agent/ledger/tallies.h"

/* Whether a live block may be missing from the ledger for that reason. It is never cleared. */
extern bool steady_sites_have_skipped;

/* These four need the lock. The last is for each site that has moved since the sample before, and is told
 * whether half of the bytes that it had then have lasted. */
void steady_sites_start(void);
void steady_sites_make_room(size_t sites);
void steady_sites_add(uint32_t site);
void steady_sites_see(uint32_t site, struct tally tally, bool has_kept);

/* No site is steady in a record until this says so. */
void steady_sites_allow(bool is_allowed);
/* Whether the calling thread's next few small blocks under this site are to be skipped. */
bool steady_sites_skip_next(uint32_t site);

#endif
