#include "graph/graph.h"

#include <assert.h>

enum { RECENT_NAMES = 1021 };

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

struct renaming {
    const struct names *old;
    struct names kept;
    struct {
        name_id old, kept;
    } recent[RECENT_NAMES];
};

static void keep_name(struct renaming *renaming, name_id *name) {
    __typeof__(*renaming->recent) *known = &renaming->recent[*name % RECENT_NAMES];
    if (known->old != *name)
        *known = (__typeof__(*known)){*name, names_add(&renaming->kept, names_get(renaming->old, *name))};
    *name = known->kept;
}

void graph_drop_unused_names(struct graph *graph) {
    struct renaming renaming = {.old = &graph->names};
    vec_each(struct node, node, &graph->nodes) keep_name(&renaming, &node->type);
    vec_each(struct edge, edge, &graph->edges) keep_name(&renaming, &edge->label);
    vec_each(struct node, node, &graph->nodes) keep_name(&renaming, &node->detail);
    vec_each(struct native_frame, frame, &graph->native_frames) {
        keep_name(&renaming, &frame->library);
        keep_name(&renaming, &frame->symbol);
    }
    vec_each(struct mention, mention, &graph->mentions) {
        keep_name(&renaming, &mention->name);
        keep_name(&renaming, &mention->file);
    }
    names_free(&graph->names);
    graph->names = renaming.kept;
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
