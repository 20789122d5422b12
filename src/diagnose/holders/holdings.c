#include "diagnose/holders/holdings.h"

#include <sys/param.h>

/* Beside 1, which marks what the holder has. */
enum { HELD_TWICE = 2 };

/* A batch that was drawn from a buffer is younger than what it has. */
static double find_held_twice(const struct analysis *analysis, const struct causes *causes, uint32_t born,
                              uint8_t *marks) {
    const struct graph *graph = analysis->graph;
    vec_each(const struct edge, edge, &graph->edges) {
        const struct node *source = graph_node(graph, edge->from);
        if (marks[edge->to] && !marks[edge->from] &&
            causes->positions.list.items[causes->positions.of_node.items[edge->to]].growth &&
            edge->strength == EDGE_OWNING && source->role == ROLE_CONTAINER && source->length >= STEPS_TO_RECUR &&
            source->born <= born)
            marks[edge->to] |= HELD_TWICE;
    }
    double bytes = 0;
    vec_each(const node_id, id, &analysis->paths.order) {
        const struct edge *edge = paths_way_in(&analysis->paths, graph, *id);
        if (edge) marks[*id] |= marks[edge->from] & HELD_TWICE;
        if ((marks[*id] & HELD_TWICE) && causes->positions.held.items[*id])
            bytes += (double)graph_node(graph, *id)->size;
    }
    return bytes;
}

struct holding holdings_measure(const struct analysis *analysis, const struct causes *causes,
                                const struct cause *cause) {
    const struct graph *graph = analysis->graph;
    struct holding out = {0};
    byte_vec is_held = {0};
    vec_resize(&is_held, graph->nodes.count);
    vec_each(const node_id, id, &analysis->paths.order) {
        const struct edge *edge = paths_way_in(&analysis->paths, graph, *id);
        const struct node *node = graph_node(graph, *id);
        is_held.items[*id] =
            causes->positions.of_node.items[*id] == cause->holder || (edge && is_held.items[edge->from]);
        if (!is_held.items[*id]) continue;
        /* A small string or number is a node only if it was tracked, and otherwise shows in its container's length. */
        out.items += node->length + (graph->first_edge.items[*id + 1] > graph->first_edge.items[*id]);
        out.bytes += (double)node->size;
        out.suspect_items += causes->positions.held.items[*id] != 0;
        out.suspect_bytes += causes->positions.held.items[*id] ? (double)node->size : 0;
    }
    out.has_second_holder = find_held_twice(analysis, causes, graph_node(graph, cause->example)->born, is_held.items) >
                            0.8 * out.suspect_bytes;
    vec_free(&is_held);
    return out;
}

static double share_of(double gained, double came_in) { return came_in > 0 ? MIN(gained / came_in, 1) : gained > 0; }

double holdings_real_share(struct holding earlier, struct holding later, bool is_pooled) {
    if (is_pooled)
        return share_of(later.items - earlier.items, later.suspect_items - earlier.suspect_items) * 2 * REAL_SHARE >= 1;
    double share = share_of(later.bytes - earlier.bytes, later.suspect_bytes - earlier.suspect_bytes);
    return share * REAL_SHARE < 1 ? 0 : share;
}
