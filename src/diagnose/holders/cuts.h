/* Takes references out of a copy of an analysis, to learn what would be freed and who would hold the rest. */
#ifndef STANCH_DIAGNOSE_HOLDERS_CUTS_H
#define STANCH_DIAGNOSE_HOLDERS_CUTS_H

#include "diagnose/holders/causes.h"

struct cuts {
    struct analysis rest; /* its paths are out of date after a cut, until cuts_apply has said that much is left */
    id_vec memory;        /* the nodes in question that are still held */
    double bytes;         /* of all of them */
};

/* What a running function has in hand holds only where a path has taken it, and unless it trusts guesses, so does one
 * that no count confirms. */
void cuts_begin(const struct analysis *whole, bool trusts_guesses, struct cuts *out);
void cuts_add_memory(struct cuts *cuts, node_id id);
void cuts_drop(struct cuts *cuts, const struct edge *edge);
/* Drops its twin too: up to Python 3.10 a running function's frame is also an object, which has the same locals. */
void cuts_drop_name(struct cuts *cuts, const struct edge *name);
/* Empties what grows, in each of its instances, or drops the reference to it if it is the memory itself. Returns how
 * many containers those were. */
uint32_t cuts_drop_growth(struct cuts *cuts, const struct causes *causes, const struct cause *cause);
/* Returns whether more than a tenth of the memory is still held. */
bool cuts_apply(struct cuts *cuts);
/* The reference that a user would drop, of those that hold most of what is left; NULL if only roots are left. `example`
 * becomes the largest node that it leads to. */
const struct edge *cuts_choose_name(const struct cuts *cuts, node_id *example);
void cuts_free(struct cuts *cuts);

/* Whether what grows lets go of what it holds, and is not itself to be let go of. */
bool cuts_growth_is_emptied(const struct analysis *analysis, const struct causes *causes, const struct cause *cause);

#endif
