/* How much the holder of a cause has in one snapshot. Two of these tell growth from replacement with no need of dates.
 */
#ifndef STANCH_DIAGNOSE_HOLDERS_HOLDINGS_H
#define STANCH_DIAGNOSE_HOLDERS_HOLDINGS_H

#include "diagnose/holders/causes.h"

struct holding {
    double items;
    double bytes;
    double suspect_items; /* those of them that are, or lead to, blocks of the rise */
    double suspect_bytes;
    bool has_second_holder; /* something as old as the rise has nearly all of those too */
};

struct holding holdings_measure(const struct analysis *analysis, const struct causes *causes,
                                const struct cause *cause);
/* The part of what came in between two snapshots that added to the holding. Small objects that were not tracked have no
 * size, so where the new ones are such, only items count, and the answer is all or nothing. */
double holdings_real_share(struct holding earlier, struct holding later, bool is_pooled);

#endif
