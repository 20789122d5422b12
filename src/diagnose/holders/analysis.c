/* An object is usually reachable in many ways. The costs here pick the way that a user would recognise. */
#include "diagnose/holders/analysis.h"

#include "base/hash.h"
#include "base/text.h"

enum cost {
    COST_HOP = 2,
    COST_GUESS = 2,
    COST_DETOUR = 12, /* from an instance to its class */
    COST_FULL = 12,   /* a container at its bound grows no more, so another that has the same items is to blame */
    COST_BELOW_THE_TOP = 16,
    COST_HANDLER = 20,
    COST_INTERPRETER = 24,
    COST_PASSING_HISTORY = 32,
    COST_LIBRARY = 32,
    COST_UNCERTAIN = 40,
    COST_TEMPORARY = 60, /* a result on its way to a name, or an object whose method is being called */
    COST_STATIC = 64,
    COST_IMMORTAL = 96,
    COST_DOUBTFUL = PATHS_HIGHEST_COST,
};

/* What the price of an edge needs to know of its target, in one byte, since the targets come in no order. */
enum target_trait { RECURRING = 1, BELOW_RECURRING = 2, INNER = 4, HISTORY = 8, ROOT_MODULE = 16, CLASS = 32 };

struct pricing {
    const struct analysis *analysis;
    byte_vec traits;
    name_id class, globals, builtins, variable, grad_fn;
};

static bool is_inner(const struct node *node) {
    if (node->role == ROLE_STORAGE) return !(node->flags & NODE_PYTHON);
    return node->role == ROLE_BLOCK || node->role == ROLE_PLUMBING || node->role == ROLE_BUFFER;
}

bool analysis_is_inner_part(const struct graph *graph, const struct edge *edge) {
    return (edge->flags & EDGE_WRAPPER) || is_inner(graph_node(graph, edge->to));
}

bool analysis_is_temporary(const struct graph *graph, const struct edge *edge) {
    const struct node *source = graph_node(graph, edge->from);
    return source->role == ROLE_ROOT && !edge->label && text_equal(graph_name(graph, source->type), "frame");
}

node_id analysis_half_of(const struct graph *graph, node_id id, bool python) {
    if (((graph_node(graph, id)->flags & NODE_PYTHON) != 0) == python) return id;
    graph_each_edge(edge, graph, id) {
        if (edge->flags & EDGE_WRAPPER) return edge->to;
    }
    return id;
}

node_id analysis_part_of(const struct graph *graph, node_id id, enum node_role role) {
    graph_each_edge(edge, graph, id) {
        if (graph_node(graph, edge->to)->role == role && !(edge->flags & EDGE_WRAPPER)) return edge->to;
    }
    return 0;
}

static bool is_history(const struct node *node) { return node->role == ROLE_AUTOGRAD && !(node->flags & NODE_PYTHON); }

static void note_traits(struct pricing *pricing) {
    vec_each(const struct node, node, &pricing->analysis->graph->nodes) {
        bool root_module = node->role == ROLE_MODULE && (node->flags & NODE_ROOT);
        vec_push(&pricing->traits, (uint8_t)(is_inner(node) * INNER | is_history(node) * HISTORY |
                                             root_module * ROOT_MODULE | (node->role == ROLE_CLASS) * CLASS));
    }
}

/* Every tensor computed from a growing history reaches it, but the one to blame is that through which it grows. Its
 * node is of a sort that many steps have left behind, and no other such node lies above it. */
static void mark_history(struct pricing *pricing) {
    const struct graph *graph = pricing->analysis->graph;
    uint8_t *traits = pricing->traits.items;
    struct map births = {0};
    struct map seen = {0};
    for (node_id id = 1; id < graph->nodes.count; id++) {
        if (!(traits[id] & HISTORY)) continue;
        const struct node *node = graph_node(graph, id);
        uint64_t sort = hash_pair(node->site, node->type);
        if (!(*map_slot(&seen, hash_mix(sort, node->born)))++) ++*map_slot(&births, sort);
    }
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const struct node *node = graph_node(graph, id);
        if (!(traits[id] & HISTORY) || map_get(&births, hash_pair(node->site, node->type)) < 3) continue;
        traits[id] |= RECURRING;
        graph_each_edge(to_list, graph, id) {
            if (graph_node(graph, to_list->to)->role != ROLE_PLUMBING) continue;
            graph_each_edge(edge, graph, to_list->to)
                traits[edge->to] |= edge->strength == EDGE_OWNING ? BELOW_RECURRING : 0;
        }
    }
    map_free(&births);
    map_free(&seen);
}

/* A snapshot that a handler's tick calls for finds it running, with a name of its own for what outlasts it. */
static bool is_handler(const struct analysis *analysis, const struct node *node) {
    const struct timeline *timeline = analysis->timeline;
    for (size_t id = CLOCK_LOOP; node->role == ROLE_ROOT && id < timeline->clocks.count; id++) {
        const struct clock *clock = &timeline->clocks.items[id];
        if (clock->calls && text_equal(names_get(&timeline->names, timeline->locations.items[clock->location].function),
                                       text_after_last(graph_name(analysis->graph, node->detail), '.')))
            return true;
    }
    return false;
}

static unsigned price_origin(const void *context, node_id origin) {
    const struct analysis *analysis = context;
    const struct node *node = graph_node(analysis->graph, origin);
    if (!(node->flags & NODE_ROOT)) return 0;
    if (node->flags & NODE_USER) return is_handler(analysis, node) ? COST_HANDLER : 0;
    if (node->flags & NODE_DOUBTFUL) return COST_DOUBTFUL;
    if (node->role == ROLE_MODULE) return COST_LIBRARY;
    if (node->role != ROLE_ROOT) return COST_IMMORTAL;
    const char *type = graph_name(analysis->graph, node->type);
    if (text_equal(type, "frame") || text_starts_with(type, "atexit")) return COST_LIBRARY + COST_DETOUR;
    return text_starts_with(type, "static") || text_starts_with(type, "thread-local") ? COST_STATIC : COST_INTERPRETER;
}

static unsigned price_label(const struct pricing *pricing, const struct edge *edge) {
    if (edge->label == pricing->class) return COST_DETOUR;
    if (edge->label == pricing->globals || edge->label == pricing->builtins) return COST_LIBRARY;
    if (edge->flags & EDGE_ITEM) return 0;
    if (edge->label == pricing->variable) return COST_PASSING_HISTORY;
    if (edge->label != pricing->grad_fn) return 0;
    uint8_t traits = pricing->traits.items[edge->to];
    return (traits & RECURRING ? 0 : COST_PASSING_HISTORY) + (traits & BELOW_RECURRING ? COST_BELOW_THE_TOP : 0);
}

static unsigned price_edge(const struct pricing *pricing, const struct edge *edge) {
    const struct graph *graph = pricing->analysis->graph;
    uint8_t target = pricing->traits.items[edge->to];
    if (target & ROOT_MODULE) return PATHS_HIGHEST_COST;
    bool inner = (target & INNER) | (edge->flags & EDGE_WRAPPER);
    unsigned cost = edge->label ? price_label(pricing, edge) : 0;
    if (analysis_is_temporary(graph, edge) && !inner) cost += COST_TEMPORARY;
    const struct node *source = graph_node(graph, edge->from);
    /* A class is known by its module, and not by a callback that has captured it. */
    if ((target & CLASS) && source->role == ROLE_PLUMBING && !edge->label) cost += COST_LIBRARY;
    if (source->bound && source->length == graph_bound_limit(source)) cost += COST_FULL;
    /* Of several guesses, the field of a known object is likelier to own than a word in a bare block. */
    if (counts_hold(&pricing->analysis->counts, graph, edge) == HOLD_UNCERTAIN)
        cost += graph_node(graph, edge->from)->role == ROLE_BLOCK ? 2 * COST_UNCERTAIN : COST_UNCERTAIN;
    /* Depth in a history is free, so that all of it is reached through one tensor. */
    unsigned hop = edge->strength == EDGE_GUESSED ? COST_HOP + COST_GUESS : COST_HOP;
    return cost + hop * !(inner | (target & HISTORY)) + ((edge->flags & EDGE_KEY) != 0);
}

void analysis_find_paths(struct analysis *analysis) {
    const struct graph *graph = analysis->graph;
    struct pricing pricing = {.analysis = analysis,
                              .class = names_find(&graph->names, "__class__"),
                              .globals = names_find(&graph->names, "__globals__"),
                              .builtins = names_find(&graph->names, "__builtins__"),
                              .variable = names_find(&graph->names, "variable"),
                              .grad_fn = names_find(&graph->names, "grad_fn")};
    note_traits(&pricing);
    if (pricing.traits.items) mark_history(&pricing);
    byte_vec prices = {0};
    vec_resize(&prices, graph->edges.count);
    for (size_t i = 0; pricing.traits.items && i < prices.count; i++)
        prices.items[i] = (uint8_t)price_edge(&pricing, &graph->edges.items[i]);
    paths_free(&analysis->paths);
    paths_find(graph, &analysis->counts, &analysis->fates, &(struct path_costs){price_origin, analysis, prices.items},
               &analysis->paths);
    vec_free(&prices);
    vec_free(&pricing.traits);
}

static bool is_reached_by_guesses(const struct analysis *analysis, node_id id) {
    enum { LONGEST_CHAIN = 16 };
    for (int hops = 0; hops <= LONGEST_CHAIN; hops++) {
        const struct edge *edge = paths_way_in(&analysis->paths, analysis->graph, id);
        if (!edge) return hops > 0;
        if (edge->strength != EDGE_GUESSED) return false;
        id = edge->from;
    }
    return false;
}

void analysis_find_strays(const struct analysis *analysis, byte_vec *out) {
    const struct graph *graph = analysis->graph;
    const uint8_t *fates = analysis->fates.of_node.items;
    vec_resize(out, graph->nodes.count);
    for (node_id id = 1; id < graph->nodes.count; id++) {
        if (!fate_is_cycle(fates[id])) continue;
        graph_each_edge(edge, graph, id) {
            if (fates[edge->to] == FATE_ALIVE && counts_hold(&analysis->counts, graph, edge) == HOLD_UNCERTAIN)
                out->items[edge->to] = is_reached_by_guesses(analysis, edge->to);
        }
    }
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
