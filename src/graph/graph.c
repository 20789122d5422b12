#include "graph/graph.h"

node_id graph_add_node(struct graph *graph, struct node node) {
    if (graph->nodes.count == 0) vec_resize(&graph->nodes, 1);
    vec_push(&graph->nodes, node);
    return (node_id)(graph->nodes.count - 1);
}

void graph_add_edge(struct graph *graph, struct edge edge) { vec_push(&graph->edges, edge); }

bool graph_is_valid(const struct graph *graph) {
    vec_each(const struct node, node, &graph->nodes) {
        if (node->role >= ROLE_COUNT) return false;
    }
    vec_each(const struct edge, edge, &graph->edges) {
        if (!edge->from || edge->from >= graph->nodes.count || !edge->to || edge->to >= graph->nodes.count)
            return false;
        if (edge->strength >= EDGE_STRENGTH_COUNT) return false;
    }
    return graph->target < graph->nodes.count;
}

/* A counting sort, which keeps each node's edges in the order they were found. */
void graph_index(struct graph *graph) {
    vec_free(&graph->first_edge);
    vec_resize(&graph->first_edge, graph->nodes.count + 2);
    uint32_t *first = graph->first_edge.items;
    vec_each(const struct edge, edge, &graph->edges) first[edge->from + 2]++;
    for (size_t i = 2; i < graph->first_edge.count; i++) first[i] += first[i - 1];

    size_t bytes = (graph->edges.count + 1) * sizeof(struct edge);
    struct edge *sorted = memory_resize(NULL, 0, bytes);
    vec_each(const struct edge, edge, &graph->edges) sorted[first[edge->from + 1]++] = *edge;
    memory_unmap(graph->edges.items, graph->edges.bytes);
    graph->edges.items = sorted;
    graph->edges.bytes = bytes;
}

void graph_free(struct graph *graph) {
    names_free(&graph->names);
    vec_free(&graph->nodes);
    vec_free(&graph->edges);
    vec_free(&graph->native_frames);
    vec_free(&graph->first_edge);
}
