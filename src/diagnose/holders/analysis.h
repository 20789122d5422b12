/* One snapshot, worked through: which edges hold, why each node is there, and the path that explains it best. */
#ifndef STANCH_DIAGNOSE_HOLDERS_ANALYSIS_H
#define STANCH_DIAGNOSE_HOLDERS_ANALYSIS_H

#include "graph/paths.h"
#include "trend/timeline.h"

struct analysis {
    const struct graph *graph;
    const struct timeline *timeline;
    struct counts counts;
    struct fates fates;
    struct paths paths;
};

void analysis_run(const struct graph *graph, const struct timeline *timeline, struct analysis *out);
/* Finds the paths anew, after a change to which edges hold. */
void analysis_find_paths(struct analysis *analysis);
void analysis_free(struct analysis *analysis);

/* Marks each node that a dead cycle may own, and whose best path is a short chain of scanned pointers. */
void analysis_find_strays(const struct analysis *analysis, byte_vec *out);
/* Whether the edge's target is, to a user, only a part of the object before it. */
bool analysis_is_inner_part(const struct graph *graph, const struct edge *edge);
/* A PyTorch object's Python half or its C++ half, whichever is asked for; the node itself if it has no other. */
node_id analysis_half_of(const struct graph *graph, node_id id, bool python);
/* The first that it refers to with this role, other than its own other half; 0 if there is none. */
node_id analysis_part_of(const struct graph *graph, node_id id, enum node_role role);
/* Whether a running function holds the target with no name, as it does the iterator of a loop. */
bool analysis_is_temporary(const struct graph *graph, const struct edge *edge);

static inline const char *graph_name(const struct graph *graph, name_id id) { return names_get(&graph->names, id); }

#endif
