/* Lets the reference counts decide which edges hold their targets. A count is a fact; a guess is not. */
#ifndef STANCH_GRAPH_COUNTS_H
#define STANCH_GRAPH_COUNTS_H

#include "graph/graph.h"

enum hold {
    HOLD_NONE,      /* borrowed, weak, or a guess beyond a count that owning edges already explain */
    HOLD_CERTAIN,   /* owning, or a guess that the count needs, or the only way to an uncounted block */
    HOLD_UNCERTAIN, /* one of more guesses than there is room for */
};

struct counts {
    byte_vec holds; /* an enum hold for each edge */
    id_vec missing; /* for each node, the references that it has and that were not found */
};

void counts_judge(const struct graph *graph, struct counts *out);
void counts_free(struct counts *counts);

static inline enum hold counts_hold(const struct counts *counts, const struct graph *graph, const struct edge *edge) {
    return (enum hold)counts->holds.items[edge - graph->edges.items];
}

#endif
