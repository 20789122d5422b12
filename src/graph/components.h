/* Strongly connected components of a part of the graph, over the edges that hold. */
#ifndef STANCH_GRAPH_COMPONENTS_H
#define STANCH_GRAPH_COMPONENTS_H

#include "graph/counts.h"

struct component {
    uint32_t first; /* its nodes are members[first .. first + size) */
    uint32_t size;
    bool entered; /* another component of the part holds it */
    bool cyclic;  /* it has a way round that is more than an object and its own wrapper */
};

struct components {
    VEC(struct component) list;
    id_vec members;
    id_vec of_node; /* an index into `list`, plus one; 0 outside the part */
};

/* `part` has one byte for each node, non-zero for those to consider. */
void components_find(const struct graph *graph, const struct counts *counts, const uint8_t *part,
                     struct components *out);
void components_free(struct components *components);

#endif
