/* Half of a graph is what imports left and what leads to nothing else: C++ registries, and the constants of code. No
 * path to the job's memory goes through those, so a record needs only their size. */
#ifndef STANCH_HEAP_INERT_PARTS_H
#define STANCH_HEAP_INERT_PARTS_H

#include "graph/graph.h"

/* Puts one root in their place, and drops the names that only they had. One that a dated node points to stays, with
 * no edges of its own. Nodes keep their order. The graph must not be indexed. */
void inert_parts_fold(struct graph *graph);

#endif
