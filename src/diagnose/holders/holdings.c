#include "diagnose/holders/holdings.h"

#include <sys/param.h>

static void count_items(const struct analysis *analysis, const struct causes *causes, node_id id, struct holding *out) {
    const struct node *node = graph_node(analysis->graph, id);
    double edges = 0;
    double suspect = 0;
    graph_each_edge(edge, analysis->graph, id) {
        edges++;
        suspect += causes->positions.held.items[edge->to] != 0;
    }
    out->items += node->length ? node->length : edges;
    out->suspect_items += node->length ? MIN(suspect * node->length / MAX(edges, node->length), node->length) : suspect;
}

struct holding holdings_measure(const struct analysis *analysis, const struct causes *causes,
                                const struct cause *cause) {
    const struct graph *graph = analysis->graph;
    struct holding out = {0};
    byte_vec is_held = {0};
    vec_resize(&is_held, graph->nodes.count);
    vec_each(const node_id, id, &analysis->paths.order) {
        const struct edge *edge = paths_way_in(&analysis->paths, graph, *id);
        bool is_holder = causes->positions.of_node.items[*id] == cause->holder;
        is_held.items[*id] = is_holder || (edge && is_held.items[edge->from]);
        if (is_holder && !(edge && analysis_is_inner_part(graph, edge))) count_items(analysis, causes, *id, &out);
        double size = is_held.items[*id] ? (double)graph_node(graph, *id)->size : 0;
        out.bytes += size;
        out.suspect_bytes += causes->positions.held.items[*id] ? size : 0;
    }
    vec_free(&is_held);
    return out;
}

static double share_of(double gained, double came_in) { return came_in > 0 ? MIN(gained / came_in, 1) : gained > 0; }

double holdings_real_share(struct holding earlier, struct holding later, bool is_pooled) {
    if (is_pooled) return share_of(later.items - earlier.items, later.suspect_items - earlier.suspect_items);
    return share_of(later.bytes - earlier.bytes, later.suspect_bytes - earlier.suspect_bytes);
}
