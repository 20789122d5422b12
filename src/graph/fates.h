/* Why each node is still there: reached from a root, kept by a count that nothing explains, or dead. */
#ifndef STANCH_GRAPH_FATES_H
#define STANCH_GRAPH_FATES_H

#include "graph/counts.h"

/* A node that several of these keep has the first that applies. */
enum fate {
    FATE_UNDECIDED,
    FATE_ALIVE,
    FATE_UNACCOUNTED, /* kept by an object that has more references than were found */
    FATE_ORPHANED,    /* kept by an uncounted block that nothing points to */
    FATE_UNBREAKABLE, /* kept by a dead cycle that the collector cannot free */
    FATE_COLLECTABLE, /* dead, and freed by the collector, in one pass or several */
};

static inline bool fate_is_cycle(enum fate fate) { return fate == FATE_UNBREAKABLE || fate == FATE_COLLECTABLE; }

struct fates {
    byte_vec of_node;
    /* Non-zero for the nodes that a fate starts from. The members of one cycle share a number. */
    id_vec origin;
    /* Non-zero for the unbreakable nodes that collectable garbage still leads to. A tensor's
     * tp_traverse hides what it shares, so such a cycle may open up to the collector once that garbage is gone. */
    byte_vec shadowed;
};

void fates_decide(const struct graph *graph, const struct counts *counts, struct fates *out);
void fates_free(struct fates *fates);

#endif
