/* What would be freed with each node: the nodes that every path from an origin reaches only through it. */
#ifndef STANCH_GRAPH_DOMINATORS_H
#define STANCH_GRAPH_DOMINATORS_H

#include "graph/paths.h"

struct dominators {
    id_vec parent; /* for each node, the nearest that dominates it, or 0 */
    id_vec order;  /* the nodes that were reached, each after its parent */
};

/* A guess that no count confirms is an edge only where the paths take it. */
void dominators_find(const struct graph *graph, const struct counts *counts, const struct paths *paths,
                     struct dominators *out);
void dominators_free(struct dominators *dominators);

#endif
