#include "diagnose/holders/bounds.h"

static const char *const names[BOUND_KINDS] = {[BOUND_MAXLEN] = "maxlen",
                                               [BOUND_MAXSIZE] = "maxsize",
                                               [BOUND_FLIGHT_RECORDER] = "TORCH_FR_BUFFER_SIZE",
                                               [BOUND_LIMIT] = "limit"};

static bool is_inner(const struct analysis *analysis, node_id id) {
    const struct edge *edge = paths_way_in(&analysis->paths, analysis->graph, id);
    return edge && analysis_is_inner_part(analysis->graph, edge);
}

/* A deque's subclass and a cache's wrapper have attributes too, which their bound does not cover. */
static bool leads_to_attribute(const struct graph *graph, const struct edge *edge) {
    const struct node *target = graph_node(graph, edge->to);
    if (target->role == ROLE_PLUMBING && (target->flags & NODE_PYTHON)) return true;
    return edge->label && !(edge->flags & (EDGE_ITEM | EDGE_KEY));
}

/* A native container is an inner part of whatever points to it. */
static node_id bounded_part(const struct analysis *analysis, const struct cause *cause) {
    const struct graph *graph = analysis->graph;
    const struct edge *onward = NULL;
    node_id part = 0;
    bool is_below_owner = true;
    for (node_id id = cause->example; id; id = onward ? onward->from : 0) {
        if (!part && graph_node(graph, id)->bound) part = onward && leads_to_attribute(graph, onward) ? 0 : id;
        is_below_owner &= id != cause->grows;
        if (!is_inner(analysis, id) && !is_below_owner) return part;
        if (!is_inner(analysis, id)) part = 0;
        onward = paths_way_in(&analysis->paths, graph, id);
    }
    return 0;
}

/* One that has more than its limit is filled behind its back, as a queue's own deque can be. */
static bool keeps_bound(const struct node *node) {
    return graph_bound_kind(node) && node->length <= graph_bound_limit(node);
}

static struct bound sum_instances(const struct analysis *analysis, const uint32_t *positions, node_id container) {
    const struct graph *graph = analysis->graph;
    bool inner = is_inner(analysis, container);
    struct bound sum = {.name = names[graph_bound_kind(graph_node(graph, container))]};
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const struct node *node = graph_node(graph, id);
        if (positions[id] != positions[container] || (inner ? !node->bound : is_inner(analysis, id))) continue;
        if (!keeps_bound(node)) return (struct bound){0};
        sum.limit += graph_bound_limit(node);
        sum.items += node->length;
    }
    return sum;
}

struct bound bounds_find(const struct analysis *analysis, const struct causes *causes, const struct cause *cause) {
    node_id container = cause->kind == KIND_GROWTH && !cause->is_nested ? bounded_part(analysis, cause) : 0;
    return container ? sum_instances(analysis, causes->positions.of_node.items, container) : (struct bound){0};
}
