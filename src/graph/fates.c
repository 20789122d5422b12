#include "graph/fates.h"

#include <string.h>

#include "graph/components.h"

/* Each pass frees the owners of the next pass's cycles. Real programs need two or three. */
enum { MOST_COLLECTOR_PASSES = 16 };

struct judge {
    const struct graph *graph;
    const struct counts *counts;
    struct fates *out;
    byte_vec open; /* nodes with no fate yet */
    id_vec stack;
    uint32_t origins;
};

static void settle(struct judge *judge, node_id node, enum fate fate) {
    judge->open.items[node] = 0;
    judge->out->of_node.items[node] = (uint8_t)fate;
}

/* Afterwards everything open that the nodes in `stack` hold has their fate. It is used as a queue, which shows what
 * comes next. */
static void spread(struct judge *judge, enum fate fate) {
    id_vec *queue = &judge->stack;
    for (size_t i = 0; i < queue->count; i++) {
        if (i + GRAPH_LOOK_AHEAD < queue->count)
            graph_fetch_edges(judge->graph, queue->items[i + GRAPH_LOOK_AHEAD / 2], queue->items[i + GRAPH_LOOK_AHEAD]);
        node_id node = queue->items[i];
        graph_each_edge(edge, judge->graph, node) {
            if (!judge->open.items[edge->to] || !counts_hold(judge->counts, judge->graph, edge)) continue;
            settle(judge, edge->to, fate);
            vec_push(queue, edge->to);
        }
    }
    queue->count = 0;
}

static void add_origin(struct judge *judge, node_id node, enum fate fate) {
    judge->out->origin.items[node] = ++judge->origins;
    settle(judge, node, fate);
    vec_push(&judge->stack, node);
}

static void start_fate(struct judge *judge, node_id node, enum fate fate) {
    add_origin(judge, node, fate);
    spread(judge, fate);
}

static void settle_alive(struct judge *judge) {
    for (node_id id = 1; id < judge->graph->nodes.count; id++) {
        if (graph_node(judge->graph, id)->flags & NODE_ROOT) add_origin(judge, id, FATE_ALIVE);
    }
    spread(judge, FATE_ALIVE);
}

/* Owners come last in the list of components, so going backwards makes the outermost object the origin. */
static void settle_unaccounted(struct judge *judge, const struct components *components) {
    for (size_t i = components->members.count; i-- > 0;) {
        node_id member = components->members.items[i];
        if (judge->open.items[member] && judge->counts->missing.items[member])
            start_fate(judge, member, FATE_UNACCOUNTED);
    }
}

static bool has_counted_member(const struct judge *judge, const struct components *components,
                               const struct component *component) {
    for (uint32_t i = 0; i < component->size; i++) {
        if (graph_node(judge->graph, components->members.items[component->first + i])->flags & NODE_COUNTED)
            return true;
    }
    return false;
}

static void settle_orphans(struct judge *judge, const struct components *components) {
    vec_each(const struct component, component, &components->list) {
        node_id first = components->members.items[component->first];
        if (component->entered || !judge->open.items[first]) continue;
        if (!component->cyclic || !has_counted_member(judge, components, component))
            start_fate(judge, first, FATE_ORPHANED);
    }
}

static bool is_collector_candidate(const struct judge *judge, node_id node) {
    return judge->open.items[node] &&
           (graph_node(judge->graph, node)->flags & (NODE_TRACKED | NODE_FROZEN)) == NODE_TRACKED;
}

/* CPython's own test, on the dead part alone: take off the references that tp_traverse shows, and whatever keeps a
 * count, or is reached from something that does, survives. `freed` has the references that earlier passes dropped. */
static void find_garbage(struct judge *judge, const id_vec *freed, byte_vec *garbage) {
    const struct graph *graph = judge->graph;
    id_vec shown = {0};
    vec_resize(&shown, graph->nodes.count);
    for (node_id id = 1; id < graph->nodes.count; id++) {
        garbage->items[id] = is_collector_candidate(judge, id);
        if (!garbage->items[id]) continue;
        graph_each_edge(edge, graph, id) shown.items[edge->to] += (edge->flags & EDGE_COLLECTOR) != 0;
    }
    for (node_id id = 1; id < graph->nodes.count; id++) {
        if (!garbage->items[id] || graph_node(graph, id)->count <= shown.items[id] + freed->items[id]) continue;
        garbage->items[id] = 0;
        vec_push(&judge->stack, id);
        while (judge->stack.count) {
            node_id survivor = vec_pop(&judge->stack);
            graph_each_edge(edge, graph, survivor) {
                if (!(edge->flags & EDGE_COLLECTOR) || !garbage->items[edge->to]) continue;
                garbage->items[edge->to] = 0;
                vec_push(&judge->stack, edge->to);
            }
        }
    }
    vec_free(&shown);
}

static void mark_cycle(struct judge *judge, const struct components *components, const struct component *cycle) {
    judge->origins++;
    for (uint32_t i = 0; i < cycle->size; i++) {
        judge->out->origin.items[components->members.items[cycle->first + i]] = judge->origins;
    }
}

static void free_node(struct judge *judge, node_id node, id_vec *freed) {
    settle(judge, node, FATE_COLLECTABLE);
    graph_each_edge(edge, judge->graph, node) {
        freed->items[edge->to] +=
            edge->strength != EDGE_PRESERVING && counts_hold(judge->counts, judge->graph, edge) == HOLD_CERTAIN;
        judge->out->shadowed.items[edge->to] |= counts_hold(judge->counts, judge->graph, edge) != HOLD_NONE;
    }
}

/* A ring of uncounted native blocks, such as a std::list, goes with its owner. */
static bool keeps_itself(const struct judge *judge, const struct components *components,
                         const struct component *component) {
    return component->cyclic && has_counted_member(judge, components, component);
}

/* Frees, owners first, whatever no remaining cycle holds. */
static void free_unheld(struct judge *judge, id_vec *freed) {
    struct components components;
    components_find(judge->graph, judge->counts, judge->open.items, &components);
    byte_vec held = {0};
    vec_resize(&held, components.list.count + 1);
    for (size_t index = components.list.count; index-- > 0;) {
        const struct component *component = &components.list.items[index];
        bool stays = held.items[index + 1] || keeps_itself(judge, &components, component);
        for (uint32_t i = 0; i < component->size; i++) {
            node_id member = components.members.items[component->first + i];
            if (!stays) free_node(judge, member, freed);
            graph_each_edge(edge, judge->graph, member) {
                if (stays && counts_hold(judge->counts, judge->graph, edge))
                    held.items[components.of_node.items[edge->to]] = 1;
            }
        }
    }
    vec_free(&held);
    components_free(&components);
}

static bool run_collector(struct judge *judge, id_vec *freed) {
    byte_vec garbage = {0};
    vec_resize(&garbage, judge->graph->nodes.count);
    find_garbage(judge, freed, &garbage);
    bool found = false;
    for (node_id id = 1; id < garbage.count; id++) {
        if (garbage.items[id]) free_node(judge, id, freed);
        found |= garbage.items[id];
    }
    if (found) free_unheld(judge, freed);
    vec_free(&garbage);
    return found;
}

/* Numbers the cycles among the open nodes that no other open node holds. */
static void mark_outer_cycles(struct judge *judge, const byte_vec *part) {
    struct components components;
    components_find(judge->graph, judge->counts, part->items, &components);
    vec_each(const struct component, component, &components.list) {
        if (!component->entered) mark_cycle(judge, &components, component);
    }
    components_free(&components);
}

static void spread_shadows(struct judge *judge) {
    uint8_t *shadowed = judge->out->shadowed.items;
    for (node_id id = 1; id < judge->open.count; id++) {
        shadowed[id] &= judge->open.items[id];
        if (shadowed[id]) vec_push(&judge->stack, id);
    }
    while (judge->stack.count) {
        node_id node = vec_pop(&judge->stack);
        graph_each_edge(edge, judge->graph, node) {
            if (shadowed[edge->to] || !judge->open.items[edge->to] || !counts_hold(judge->counts, judge->graph, edge))
                continue;
            shadowed[edge->to] = 1;
            vec_push(&judge->stack, edge->to);
        }
    }
}

static void settle_cycles(struct judge *judge) {
    id_vec freed = {0};
    vec_resize(&freed, judge->graph->nodes.count);
    for (int pass = 0; pass < MOST_COLLECTOR_PASSES && run_collector(judge, &freed); pass++) {}
    vec_free(&freed);
    spread_shadows(judge);

    mark_outer_cycles(judge, &judge->open);
    for (node_id id = 1; id < judge->open.count; id++) {
        if (judge->open.items[id]) judge->out->of_node.items[id] = FATE_UNBREAKABLE;
        judge->open.items[id] = judge->out->of_node.items[id] == FATE_COLLECTABLE;
    }
    mark_outer_cycles(judge, &judge->open);
}

void fates_decide(const struct graph *graph, const struct counts *counts, struct fates *out) {
    *out = (struct fates){0};
    struct judge judge = {.graph = graph, .counts = counts, .out = out};
    vec_resize(&out->of_node, graph->nodes.count);
    vec_resize(&out->origin, graph->nodes.count);
    vec_resize(&out->shadowed, graph->nodes.count);
    vec_resize(&judge.open, graph->nodes.count);
    if (graph->nodes.count) memset(judge.open.items + 1, 1, graph->nodes.count - 1);

    settle_alive(&judge);
    struct components components;
    components_find(graph, counts, judge.open.items, &components);
    settle_unaccounted(&judge, &components);
    settle_orphans(&judge, &components);
    components_free(&components);
    settle_cycles(&judge);

    vec_free(&judge.open);
    vec_free(&judge.stack);
}

void fates_free(struct fates *fates) {
    vec_free(&fates->of_node);
    vec_free(&fates->origin);
    vec_free(&fates->shadowed);
}
