/* Tarjan's algorithm with a stack of its own: a history can be millions of nodes deep. */
#include "graph/components.h"

#include <sys/param.h>

struct visit {
    node_id node;
    uint32_t next_edge;
    uint32_t lowest;
};

struct search {
    const struct graph *graph;
    const struct counts *counts;
    const uint8_t *part;
    struct components *out;
    id_vec order;
    id_vec open;
    VEC(struct visit) visits;
    uint32_t visited;
};

static void enter(struct search *search, node_id node) {
    search->order.items[node] = ++search->visited;
    vec_push(&search->open, node);
    vec_push(&search->visits, (struct visit){node, search->graph->first_edge.items[node], search->visited});
}

static void leave(struct search *search) {
    struct visit visit = vec_pop(&search->visits);
    if (visit.lowest < search->order.items[visit.node]) {
        struct visit *caller = vec_last(&search->visits);
        caller->lowest = MIN(caller->lowest, visit.lowest);
        return;
    }
    struct components *out = search->out;
    struct component component = {.first = (uint32_t)out->members.count};
    for (node_id member = 0; member != visit.node; component.size++) {
        member = vec_pop(&search->open);
        vec_push(&out->members, member);
        out->of_node.items[member] = (uint32_t)out->list.count + 1;
    }
    vec_push(&out->list, component);
}

static void search_from(struct search *search, node_id start) {
    enter(search, start);
    while (search->visits.count) {
        struct visit *visit = vec_last(&search->visits);
        if (visit->next_edge == search->graph->first_edge.items[visit->node + 1]) {
            leave(search);
            continue;
        }
        uint32_t edge = visit->next_edge++;
        node_id target = search->graph->edges.items[edge].to;
        if (!search->counts->holds.items[edge] || !search->part[target] || search->out->of_node.items[target]) continue;
        if (search->order.items[target]) {
            visit->lowest = MIN(visit->lowest, search->order.items[target]);
        } else {
            enter(search, target);
        }
    }
}

static void describe(const struct graph *graph, const struct counts *counts, struct components *out) {
    vec_each(const node_id, member, &out->members) {
        graph_each_edge(edge, graph, *member) {
            uint32_t target = out->of_node.items[edge->to];
            if (!target || !counts_hold(counts, graph, edge)) continue;
            struct component *component = &out->list.items[target - 1];
            if (target != out->of_node.items[*member]) {
                component->entered = true;
            } else if (!(edge->flags & EDGE_WRAPPER)) {
                component->cyclic = true;
            }
        }
    }
}

void components_find(const struct graph *graph, const struct counts *counts, const uint8_t *part,
                     struct components *out) {
    *out = (struct components){0};
    struct search search = {.graph = graph, .counts = counts, .part = part, .out = out};
    vec_resize(&out->of_node, graph->nodes.count);
    vec_resize(&search.order, graph->nodes.count);
    for (node_id id = 1; id < graph->nodes.count; id++) {
        if (part[id] && !search.order.items[id]) search_from(&search, id);
    }
    describe(graph, counts, out);
    vec_free(&search.order);
    vec_free(&search.open);
    vec_free(&search.visits);
}

void components_free(struct components *components) {
    vec_free(&components->list);
    vec_free(&components->members);
    vec_free(&components->of_node);
}
