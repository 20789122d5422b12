#include "diagnose/holders/cuts.h"

#include "diagnose/holders/authors.h"

/* From a container, past its owner's dictionary and the table of submodules. A chain may have no name at all. */
enum { FURTHEST_NAME = 6 };

void cuts_begin(const struct analysis *whole, bool trusts_guesses, struct cuts *out) {
    const struct graph *graph = whole->graph;
    *out = (struct cuts){.rest = *whole};
    out->rest.counts.holds = (byte_vec){0};
    out->rest.paths = (struct paths){0};
    vec_copy(&out->rest.counts.holds, &whole->counts.holds);
    vec_copy(&out->rest.paths.way_in, &whole->paths.way_in);
    vec_copy(&out->rest.paths.order, &whole->paths.order);
    vec_each(const struct edge, edge, &graph->edges) {
        if (!counts_hold(&whole->counts, graph, edge) || paths_way_in(&whole->paths, graph, edge->to) == edge) continue;
        bool is_unsure = !trusts_guesses && counts_hold(&whole->counts, graph, edge) == HOLD_UNCERTAIN;
        bool is_passing = (graph_node(graph, edge->from)->flags & NODE_DOUBTFUL) || analysis_is_temporary(graph, edge);
        if (is_unsure || is_passing) cuts_drop(out, edge);
    }
}

void cuts_add_memory(struct cuts *cuts, node_id id) {
    vec_push(&cuts->memory, id);
    cuts->bytes += (double)graph_node(cuts->rest.graph, id)->size;
}

void cuts_drop(struct cuts *cuts, const struct edge *edge) {
    cuts->rest.counts.holds.items[edge - cuts->rest.graph->edges.items] = HOLD_NONE;
}

void cuts_drop_name(struct cuts *cuts, const struct edge *name) {
    const struct graph *graph = cuts->rest.graph;
    cuts_drop(cuts, name);
    vec_each(const struct edge, edge, &graph->edges) {
        if (edge->to != name->to || edge->label != name->label) continue;
        const struct node *frame = graph_node(graph, edge->from);
        if ((frame->flags & NODE_PYTHON) && frame->detail == graph_node(graph, name->from)->detail &&
            text_equal(graph_name(graph, frame->type), "frame"))
            cuts_drop(cuts, edge);
    }
}

bool cuts_growth_is_emptied(const struct analysis *analysis, const struct causes *causes, const struct cause *cause) {
    const uint32_t *positions = causes->positions.of_node.items;
    const struct node *node = graph_node(analysis->graph, cause->grows);
    return node->role == ROLE_CONTAINER || node->role == ROLE_BLOCK || (node->flags & NODE_ROOT) ||
           (cause->grows != cause->example && positions[cause->grows] != positions[cause->example]);
}

/* The last on the way to it, where a submodule goes by its own. */
static name_id name_of(const struct analysis *rest, node_id id) {
    const struct edge *edge = paths_way_in(&rest->paths, rest->graph, id);
    for (int hops = 0; edge && hops < FURTHEST_NAME;
         hops++, edge = paths_way_in(&rest->paths, rest->graph, edge->from)) {
        if (edge->label && !text_equal(graph_name(rest->graph, edge->label), "_modules")) return edge->label;
    }
    return 0;
}

/* Marks the instances of what grows, with their inner parts, and returns how many there are. A position into which
 * nested containers have folded has others too. */
static uint32_t mark_instances(const struct analysis *rest, const struct causes *causes, const struct cause *cause,
                               uint8_t *marks) {
    const uint32_t *positions = causes->positions.of_node.items;
    bool by_name = cause->is_nested && graph_node(rest->graph, cause->grows)->role == ROLE_CONTAINER;
    name_id name = name_of(rest, cause->grows);
    uint32_t count = 0;
    vec_each(const node_id, id, &rest->paths.order) {
        if (positions[*id] != positions[cause->grows]) continue;
        const struct edge *edge = paths_way_in(&rest->paths, rest->graph, *id);
        bool is_inner = edge && analysis_is_inner_part(rest->graph, edge);
        marks[*id] = is_inner ? marks[edge->from] : !by_name || name_of(rest, *id) == name;
        count += marks[*id] && !is_inner;
    }
    return count;
}

uint32_t cuts_drop_growth(struct cuts *cuts, const struct causes *causes, const struct cause *cause) {
    const struct graph *graph = cuts->rest.graph;
    byte_vec marks = {0};
    vec_resize(&marks, graph->nodes.count);
    uint32_t instances = mark_instances(&cuts->rest, causes, cause, marks.items);
    bool is_emptied = cuts_growth_is_emptied(&cuts->rest, causes, cause);
    vec_each(const struct edge, edge, &graph->edges) {
        bool leaves = marks.items[edge->from] && causes->positions.of_node.items[edge->to] &&
                      !(edge->flags & EDGE_WRAPPER) &&
                      (!marks.items[edge->to] || !(graph_node(graph, edge->to)->flags & NODE_PYTHON));
        bool enters = !marks.items[edge->from] && marks.items[edge->to] &&
                      paths_way_in(&cuts->rest.paths, graph, edge->to) == edge;
        if (is_emptied ? leaves : enters) cuts_drop(cuts, edge);
    }
    vec_free(&marks);
    return graph_node(graph, cause->grows)->role == ROLE_CONTAINER ? instances : 1;
}

/* What has kept its path is held, and so is what that leads to. This costs far less than to find the paths anew. */
static void mark_held(const struct analysis *rest, uint8_t *is_held) {
    const struct graph *graph = rest->graph;
    const uint8_t *fates = rest->fates.of_node.items;
    id_vec stack = {0};
    vec_each(const node_id, id, &rest->paths.order) {
        const struct edge *edge = paths_way_in(&rest->paths, graph, *id);
        is_held[*id] = !edge || (is_held[edge->from] && counts_hold(&rest->counts, graph, edge));
        if (is_held[*id]) vec_push(&stack, *id);
    }
    while (stack.count) {
        node_id id = vec_pop(&stack);
        graph_each_edge(edge, graph, id) {
            if (is_held[edge->to] || !counts_hold(&rest->counts, graph, edge) || fates[edge->to] != fates[id]) continue;
            is_held[edge->to] = 1;
            vec_push(&stack, edge->to);
        }
    }
    vec_free(&stack);
}

bool cuts_apply(struct cuts *cuts) {
    byte_vec is_held = {0};
    vec_resize(&is_held, cuts->rest.graph->nodes.count);
    mark_held(&cuts->rest, is_held.items);
    size_t count = 0;
    double bytes = 0;
    vec_each(const node_id, id, &cuts->memory) {
        if (!is_held.items[*id]) continue;
        bytes += (double)graph_node(cuts->rest.graph, *id)->size;
        cuts->memory.items[count++] = *id;
    }
    cuts->memory.count = count;
    vec_free(&is_held);
    if (bytes * UNFREED_SHARE <= cuts->bytes) return false;
    analysis_find_paths(&cuts->rest);
    return true;
}

struct naming {
    uint32_t edge; /* an index plus one */
    node_id owner; /* the node itself, or that of which it is an inner part */
    bool is_named; /* the edge is a variable or an attribute, and not just the first on the path */
};

/* A variable holds for the user unless they have set an attribute further on. What a library sets is not theirs to
 * drop.
 */
static struct naming name_node(const struct analysis *rest, struct naming before, const struct edge *edge) {
    const struct graph *graph = rest->graph;
    struct naming naming = before;
    bool is_inner = analysis_is_inner_part(graph, edge);
    if (!is_inner) naming.owner = edge->to;
    bool is_own = (edge->flags & EDGE_USER_NAME) && authors_is_instance_of_users(graph, before.owner);
    bool is_variable = edge->label && !before.is_named && (graph_node(graph, before.owner)->flags & NODE_ROOT);
    if (!is_inner && (!before.edge || is_own || is_variable)) {
        naming.edge = (uint32_t)(edge - graph->edges.items) + 1;
        naming.is_named = edge->label != 0;
    }
    return naming;
}

const struct edge *cuts_choose_name(const struct cuts *cuts, node_id *example) {
    const struct analysis *rest = &cuts->rest;
    VEC(struct naming) namings = {0};
    vec_resize(&namings, rest->graph->nodes.count);
    vec_each(const node_id, id, &rest->paths.order) {
        const struct edge *edge = paths_way_in(&rest->paths, rest->graph, *id);
        namings.items[*id] = edge ? name_node(rest, namings.items[edge->from], edge) : (struct naming){.owner = *id};
    }
    struct map kibibytes = {0};
    uint32_t best = 0;
    vec_each(const node_id, id, &cuts->memory) {
        uint32_t edge = namings.items[*id].edge;
        if (edge) *map_slot(&kibibytes, edge) += (uint32_t)(graph_node(rest->graph, *id)->size / KIB) + 1;
        if (map_get(&kibibytes, edge) > map_get(&kibibytes, best)) best = edge;
    }
    *example = 0;
    vec_each(const node_id, id, &cuts->memory) {
        if (namings.items[*id].edge == best &&
            graph_node(rest->graph, *id)->size >= graph_node(rest->graph, *example)->size)
            *example = *id;
    }
    map_free(&kibibytes);
    vec_free(&namings);
    return best ? &rest->graph->edges.items[best - 1] : NULL;
}

void cuts_free(struct cuts *cuts) {
    vec_free(&cuts->rest.counts.holds);
    paths_free(&cuts->rest.paths);
    vec_free(&cuts->memory);
}
