#include "graph/graph.h"

#include <assert.h>

void graph_declare_bound(struct node *node, enum bound_kind kind, double limit) {
    uint32_t loosest = node->bound ? graph_bound_limit(node) : UINT32_MAX >> BOUND_KIND_BITS;
    if (limit >= 1 && limit < loosest) node->bound = (uint32_t)limit << BOUND_KIND_BITS | kind;
}

bool graph_is_valid(const struct graph *graph) {
    vec_each(const struct node, node, &graph->nodes) {
        if (node->role >= ROLE_COUNT) return false;
    }
    vec_each(const struct edge, edge, &graph->edges) {
        if (!edge->from || edge->from >= graph->nodes.count || !edge->to || edge->to >= graph->nodes.count)
            return false;
        if (edge->strength >= EDGE_STRENGTH_COUNT) return false;
    }
    vec_each(const struct traced_block, block, &graph->traced) {
        if (!block->node || block->node >= graph->nodes.count) return false;
    }
    vec_each(const struct mention, mention, &graph->mentions) {
        if (mention->frame >= graph->nodes.count) return false;
    }
    return graph->target < graph->nodes.count;
}

static bool has_true_index(const struct graph *graph) {
    if (graph->first_edge.count != graph->nodes.count + 2) return false;
    for (size_t i = 0; i < graph->edges.count; i++) {
        const uint32_t *range = &graph->first_edge.items[graph->edges.items[i].from];
        if (i < range[0] || i >= range[1]) return false;
    }
    return true;
}

bool graph_is_consistent(const struct graph *graph) {
    if (!graph_is_valid(graph)) return false;
    vec_each(const struct node, node, &graph->nodes) {
        if ((node->flags & NODE_PYTHON) && !(node->flags & NODE_COUNTED)) return false;
        if ((node->flags & (NODE_TRACKED | NODE_FROZEN)) && !(node->flags & NODE_PYTHON)) return false;
    }
    return !graph->first_edge.count || has_true_index(graph);
}

/* A counting sort, which keeps each node's edges in the order they were found. */
void graph_index(struct graph *graph) {
    vec_free(&graph->first_edge);
    vec_resize(&graph->first_edge, graph->nodes.count + 2);
    uint32_t *first = graph->first_edge.items;
    vec_each(const struct edge, edge, &graph->edges) first[edge->from + 2]++;
    for (size_t i = 2; i < graph->first_edge.count; i++) first[i] += first[i - 1];

    __typeof__(graph->edges) sorted = {0};
    vec_resize(&sorted, graph->edges.count);
    vec_each(const struct edge, edge, &graph->edges) sorted.items[first[edge->from + 1]++] = *edge;
    vec_free(&graph->edges);
    graph->edges = sorted;
    assert(has_true_index(graph));
}

void graph_free(struct graph *graph) {
    names_free(&graph->names);
    vec_free(&graph->nodes);
    vec_free(&graph->edges);
    vec_free(&graph->native_frames);
    vec_free(&graph->traced);
    vec_free(&graph->mentions);
    vec_free(&graph->first_edge);
}
