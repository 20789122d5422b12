/* Cheapest paths: from where each fate starts to every node, and once round a cycle. */
#ifndef STANCH_GRAPH_PATHS_H
#define STANCH_GRAPH_PATHS_H

#include "graph/fates.h"

enum { PATHS_HIGHEST_COST = 255 };

/* Costs run from 0 to PATHS_HIGHEST_COST. */
struct path_costs {
    unsigned (*of_origin)(const void *context, node_id origin);
    const void *context;
    const uint8_t *of_edge; /* one for each */
};

/* A forest. A path never leaves the fate that it starts in. */
struct paths {
    id_vec way_in; /* for each node, the index of the edge that leads to it, plus one; 0 where a path starts */
    id_vec order;  /* the nodes that were reached, each after its parent */
};

void paths_find(const struct graph *graph, const struct counts *counts, const struct fates *fates,
                const struct path_costs *costs, struct paths *out);
void paths_free(struct paths *paths);

static inline const struct edge *paths_way_in(const struct paths *paths, const struct graph *graph, node_id node) {
    return paths->way_in.items[node] ? &graph->edges.items[paths->way_in.items[node] - 1] : NULL;
}

/* Appends the indices of the edges of a shortest way from `start` back to itself, within its cycle. The round trip
 * between an object and its own wrapper does not count as one, nor in an unbreakable cycle does a round that the
 * collector could open, such as that of a class and its __mro__. */
void paths_round(const struct graph *graph, const struct counts *counts, const struct fates *fates, node_id start,
                 id_vec *out);

#endif
