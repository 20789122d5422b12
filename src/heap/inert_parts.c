#include "heap/inert_parts.h"

#include "trend/timeline.h"

/* A larger block is worth its holder's name in a breakdown. */
enum { LARGEST_INERT = 64 << 10 };

enum state { ACTIVE = 0, INERT = 1, CONSTANT = 2, POINTED_AT = 4 };

static bool is_of_import(const struct node *node) {
    if (node->role == ROLE_ROOT) return node->flags & NODE_MANGLED;
    return node->site == SITE_IMPORT && !(node->flags & (NODE_PYTHON | NODE_POINTS_OUT)) && !node->bound &&
           node->size <= LARGEST_INERT &&
           (node->role == ROLE_BLOCK || node->role == ROLE_NATIVE || node->role == ROLE_PLUMBING);
}

static bool is_undated(const struct node *node, name_id type) {
    return (node->flags & NODE_PYTHON) && node->type == type && node->site <= SITE_IMPORT;
}

/* A tuple is nearly always read after whatever leads to it, and one that is missed only stays in the graph. */
static void mark_candidates(const struct graph *graph, uint8_t *states) {
    name_id code = names_find(&graph->names, "code");
    name_id tuple = names_find(&graph->names, "tuple");
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const struct node *node = graph_node(graph, id);
        states[id] = is_undated(node, code) ? INERT | CONSTANT : is_of_import(node) ? INERT : ACTIVE;
    }
    vec_each(const struct edge, edge, &graph->edges) {
        if ((states[edge->from] & CONSTANT) && is_undated(graph_node(graph, edge->to), tuple))
            states[edge->to] = INERT | CONSTANT;
    }
    states[graph->target] = ACTIVE;
    vec_each(const struct traced_block, block, &graph->traced) states[block->node] = ACTIVE;
}

/* An edge between two candidates, in a list of those with the same target. */
struct way_in {
    node_id from;
    uint32_t next; /* an index plus one */
};

static void mark_what_leads_out(const struct graph *graph, uint8_t *states) {
    VEC(struct way_in) ways = {0};
    id_vec first_way = {0};
    id_vec waiting = {0};
    vec_resize(&first_way, graph->nodes.count);
    vec_each(const struct edge, edge, &graph->edges) {
        if (states[edge->from] && states[edge->to]) {
            vec_push(&ways, (struct way_in){edge->from, first_way.items[edge->to]});
            first_way.items[edge->to] = (uint32_t)ways.count;
        } else if (states[edge->from]) {
            states[edge->from] = ACTIVE;
            vec_push(&waiting, edge->from);
        }
    }
    while (waiting.count) {
        for (uint32_t at = first_way.items[vec_pop(&waiting)]; at; at = ways.items[at - 1].next) {
            node_id from = ways.items[at - 1].from;
            if (states[from]) vec_push(&waiting, from);
            states[from] = ACTIVE;
        }
    }
    vec_free(&ways);
    vec_free(&first_way);
    vec_free(&waiting);
}

static void drop_edges(struct graph *graph, uint8_t *states) {
    size_t kept = 0;
    vec_each(const struct edge, edge, &graph->edges) {
        if (states[edge->to] && graph_node(graph, edge->from)->site > SITE_IMPORT) states[edge->to] |= POINTED_AT;
    }
    vec_each(const struct edge, edge, &graph->edges) {
        if (!states[edge->from] && (!states[edge->to] || (states[edge->to] & POINTED_AT)))
            graph->edges.items[kept++] = *edge;
    }
    graph->edges.count = kept;
}

/* Returns their bytes. */
static uint64_t drop_nodes(struct graph *graph, const uint8_t *states) {
    id_vec ids = {0};
    vec_resize(&ids, graph->nodes.count);
    uint64_t bytes = 0;
    node_id kept = 0;
    for (node_id id = 0; id < graph->nodes.count; id++) {
        if (states[id] && !(states[id] & POINTED_AT)) {
            bytes += graph_node(graph, id)->size;
        } else {
            *graph_node(graph, kept) = *graph_node(graph, id);
            ids.items[id] = kept++;
        }
    }
    graph->nodes.count = kept;
    vec_each(struct edge, edge, &graph->edges) {
        edge->from = ids.items[edge->from];
        edge->to = ids.items[edge->to];
    }
    vec_each(struct traced_block, block, &graph->traced) block->node = ids.items[block->node];
    vec_each(struct mention, mention, &graph->mentions) mention->frame = ids.items[mention->frame];
    graph->target = ids.items[graph->target];
    vec_free(&ids);
    return bytes;
}

void inert_parts_fold(struct graph *graph) {
    if (!graph->nodes.count) return;
    byte_vec states = {0};
    vec_resize(&states, graph->nodes.count);
    mark_candidates(graph, states.items);
    mark_what_leads_out(graph, states.items);
    drop_edges(graph, states.items);
    struct node root = {
        .size = drop_nodes(graph, states.items), .site = SITE_IMPORT, .flags = NODE_ROOT, .role = ROLE_ROOT};
    vec_free(&states);
    if (root.size) {
        root.type = names_add(&graph->names, "static data of");
        root.detail = names_add(&graph->names, "imported libraries");
        graph_add_node(graph, root);
    }
    graph_drop_unused_names(graph);
}
