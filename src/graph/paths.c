#include "graph/paths.h"

struct arrival {
    node_id node;
    uint32_t way_in;
};

/* Dijkstra's queue for small costs: one bucket for each distance ahead of the present one. */
struct queue {
    VEC(struct arrival) buckets[PATHS_HIGHEST_COST + 1];
    id_vec best; /* the lowest distance offered so far, plus one */
    uint32_t distance;
    size_t waiting;
};

static inline void offer(struct queue *queue, struct arrival arrival, unsigned cost) {
    uint32_t distance = queue->distance + cost;
    uint32_t *best = &queue->best.items[arrival.node];
    if (*best && *best <= distance + 1) return;
    *best = distance + 1;
    vec_push(&queue->buckets[distance % COUNT_OF(queue->buckets)], arrival);
    queue->waiting++;
}

void paths_find(const struct graph *graph, const struct counts *counts, const struct fates *fates,
                const struct path_costs *costs, struct paths *out) {
    *out = (struct paths){0};
    struct queue queue = {0};
    vec_resize(&out->way_in, graph->nodes.count);
    vec_resize(&queue.best, graph->nodes.count);
    for (node_id id = 1; id < graph->nodes.count; id++) {
        if (fates->origin.items[id]) offer(&queue, (struct arrival){id, 0}, costs->of_origin(costs->context, id));
    }
    for (; queue.waiting; queue.distance++) {
        size_t bucket = queue.distance % COUNT_OF(queue.buckets);
        for (size_t i = 0; i < queue.buckets[bucket].count; i++, queue.waiting--) {
            const struct arrival *waiting = &queue.buckets[bucket].items[i];
            if (i + GRAPH_LOOK_AHEAD < queue.buckets[bucket].count)
                graph_fetch_edges(graph, waiting[GRAPH_LOOK_AHEAD / 2].node, waiting[GRAPH_LOOK_AHEAD].node);
            struct arrival arrival = *waiting;
            if (queue.best.items[arrival.node] != queue.distance + 1) continue;
            out->way_in.items[arrival.node] = arrival.way_in;
            vec_push(&out->order, arrival.node);
            graph_each_edge(edge, graph, arrival.node) {
                if (!counts_hold(counts, graph, edge)) continue;
                if (fates->of_node.items[edge->to] != fates->of_node.items[arrival.node]) continue;
                struct arrival next = {edge->to, (uint32_t)(edge - graph->edges.items) + 1};
                offer(&queue, next, costs->of_edge[next.way_in - 1]);
            }
        }
        queue.buckets[bucket].count = 0;
    }
    for (size_t i = 0; i < COUNT_OF(queue.buckets); i++) vec_free(&queue.buckets[i]);
    vec_free(&queue.best);
}

void paths_free(struct paths *paths) {
    vec_free(&paths->way_in);
    vec_free(&paths->order);
}

struct stride {
    node_id node;
    uint32_t edge;
    uint32_t previous;
    bool left_home; /* an edge other than a wrapper's has been taken */
};

/* The round must have an edge with none of the `homely` flags. */
static void find_round(const struct graph *graph, const struct counts *counts, const struct fates *fates, node_id start,
                       uint8_t homely, id_vec *out) {
    VEC(struct stride) strides = {0};
    struct map seen = {0};
    vec_push(&strides, (struct stride){.node = start});
    size_t at = 0;
    for (; at < strides.count && !(strides.items[at].node == start && strides.items[at].left_home); at++) {
        struct stride here = strides.items[at];
        graph_each_edge(edge, graph, here.node) {
            if (!counts_hold(counts, graph, edge) || fates->origin.items[edge->to] != fates->origin.items[start])
                continue;
            bool left_home = here.left_home || !(edge->flags & homely);
            if ((*map_slot(&seen, (uint64_t)edge->to << 1 | left_home))++) continue;
            vec_push(&strides,
                     (struct stride){edge->to, (uint32_t)(edge - graph->edges.items), (uint32_t)at, left_home});
        }
    }
    id_vec backwards = {0};
    for (; at > 0 && at < strides.count; at = strides.items[at].previous) vec_push(&backwards, strides.items[at].edge);
    while (backwards.count) vec_push(out, vec_pop(&backwards));
    vec_free(&backwards);
    vec_free(&strides);
    map_free(&seen);
}

void paths_round(const struct graph *graph, const struct counts *counts, const struct fates *fates, node_id start,
                 id_vec *out) {
    size_t before = out->count;
    if (fates->of_node.items[start] == FATE_UNBREAKABLE)
        find_round(graph, counts, fates, start, EDGE_WRAPPER | EDGE_COLLECTOR, out);
    if (out->count == before) find_round(graph, counts, fates, start, EDGE_WRAPPER, out);
}
