/* An object is usually reachable in many ways. The costs here pick the way that a user would recognise. */
#include "diagnose/analysis.h"

#include "base/hash.h"
#include "base/text.h"

enum cost {
    COST_HOP = 2,
    COST_GUESS = 2,
    COST_DETOUR = 12, /* from an instance to its class, or from a function to its globals */
    COST_BELOW_THE_TOP = 16,
    COST_TEMPORARY = 20, /* a result on its way to a name, or an object whose method is being called */
    COST_INTERPRETER = 24,
    COST_PASSING_HISTORY = 32,
    COST_LIBRARY = 32,
    COST_UNCERTAIN = 40,
    COST_STATIC = 64,
    COST_IMMORTAL = 96,
    COST_DOUBTFUL = PATHS_HIGHEST_COST,
};

enum history_mark { RECURRING = 1, BELOW_RECURRING = 2 };

struct pricing {
    const struct analysis *analysis;
    byte_vec history;
};

bool analysis_is_inner_part(const struct graph *graph, const struct edge *edge) {
    const struct node *node = graph_node(graph, edge->to);
    if (edge->flags & EDGE_WRAPPER) return true;
    if (node->role == ROLE_STORAGE) return !(node->flags & NODE_PYTHON);
    return node->role == ROLE_BLOCK || node->role == ROLE_PLUMBING || node->role == ROLE_BUFFER;
}

bool analysis_is_temporary(const struct graph *graph, const struct edge *edge) {
    const struct node *source = graph_node(graph, edge->from);
    return !edge->label && source->role == ROLE_ROOT && text_equal(graph_name(graph, source->type), "frame");
}

static bool is_history(const struct node *node) { return node->role == ROLE_AUTOGRAD && !(node->flags & NODE_PYTHON); }

/* Every tensor computed from a growing history reaches it, but the one to blame is that through which it grows. Its
 * node is of a sort that many steps have left behind, and no other such node lies above it. */
static void mark_history(struct pricing *pricing) {
    const struct graph *graph = pricing->analysis->graph;
    struct map births = {0};
    struct map seen = {0};
    vec_resize(&pricing->history, graph->nodes.count);
    vec_each(const struct node, node, &graph->nodes) {
        uint64_t sort = hash_pair(node->site, node->type);
        if (is_history(node) && !(*map_slot(&seen, hash_mix(sort, node->born)))++) ++*map_slot(&births, sort);
    }
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const struct node *node = graph_node(graph, id);
        if (!is_history(node) || map_get(&births, hash_pair(node->site, node->type)) < 3) continue;
        pricing->history.items[id] |= RECURRING;
        graph_each_edge(to_list, graph, id) {
            if (graph_node(graph, to_list->to)->role != ROLE_PLUMBING) continue;
            graph_each_edge(edge, graph, to_list->to)
                pricing->history.items[edge->to] |= edge->strength == EDGE_OWNING ? BELOW_RECURRING : 0;
        }
    }
    map_free(&births);
    map_free(&seen);
}

static unsigned price_origin(const void *context, node_id origin) {
    const struct analysis *analysis = ((const struct pricing *)context)->analysis;
    const struct node *node = graph_node(analysis->graph, origin);
    if (!(node->flags & NODE_ROOT) || (node->flags & NODE_USER)) return 0;
    if (node->flags & NODE_DOUBTFUL) return COST_DOUBTFUL;
    if (node->role == ROLE_MODULE) return COST_LIBRARY;
    if (node->role != ROLE_ROOT) return COST_IMMORTAL;
    const char *type = graph_name(analysis->graph, node->type);
    if (text_equal(type, "frame")) return COST_LIBRARY + COST_DETOUR;
    return text_starts_with(type, "static") || text_starts_with(type, "thread-local") ? COST_STATIC : COST_INTERPRETER;
}

static unsigned price_label(const struct pricing *pricing, const struct edge *edge) {
    const char *label = graph_name(pricing->analysis->graph, edge->label);
    if (text_equal(label, "__class__") || text_equal(label, "__globals__") || text_equal(label, "__builtins__"))
        return COST_DETOUR;
    if (edge->flags & EDGE_ITEM) return 0;
    if (text_equal(label, "variable")) return COST_PASSING_HISTORY;
    if (!text_equal(label, "grad_fn")) return 0;
    uint8_t mark = pricing->history.items[edge->to];
    return (mark & RECURRING ? 0 : COST_PASSING_HISTORY) + (mark & BELOW_RECURRING ? COST_BELOW_THE_TOP : 0);
}

static unsigned price_edge(const void *context, const struct edge *edge) {
    const struct pricing *pricing = context;
    const struct graph *graph = pricing->analysis->graph;
    unsigned cost = edge->label ? price_label(pricing, edge) : 0;
    if (graph_node(graph, edge->to)->role == ROLE_MODULE && (graph_node(graph, edge->to)->flags & NODE_ROOT))
        return PATHS_HIGHEST_COST;
    if (analysis_is_temporary(graph, edge) && !analysis_is_inner_part(graph, edge)) cost += COST_TEMPORARY;
    /* Of several guesses, the field of a known object is likelier to own than a word in a bare block. */
    if (counts_hold(&pricing->analysis->counts, graph, edge) == HOLD_UNCERTAIN)
        cost += graph_node(graph, edge->from)->role == ROLE_BLOCK ? 2 * COST_UNCERTAIN : COST_UNCERTAIN;
    /* Depth in a history is free, so that all of it is reached through one tensor. */
    if (!analysis_is_inner_part(graph, edge) && !is_history(graph_node(graph, edge->to))) {
        cost += edge->strength == EDGE_GUESSED ? COST_HOP + COST_GUESS : COST_HOP;
    }
    return cost + ((edge->flags & EDGE_KEY) != 0);
}

void analysis_find_paths(struct analysis *analysis) {
    struct pricing pricing = {.analysis = analysis};
    mark_history(&pricing);
    paths_free(&analysis->paths);
    paths_find(analysis->graph, &analysis->counts, &analysis->fates,
               &(struct path_costs){price_origin, price_edge, &pricing}, &analysis->paths);
    vec_free(&pricing.history);
}

void analysis_run(const struct graph *graph, const struct timeline *timeline, struct analysis *out) {
    *out = (struct analysis){.graph = graph, .timeline = timeline};
    counts_judge(graph, &out->counts);
    fates_decide(graph, &out->counts, &out->fates);
    analysis_find_paths(out);
}

void analysis_free(struct analysis *analysis) {
    counts_free(&analysis->counts);
    fates_free(&analysis->fates);
    paths_free(&analysis->paths);
}
