#include "diagnose/holders/positions.h"

#include <ctype.h>

#include "base/hash.h"

enum { HISTORY_SYMBOL = 1 };
/* A chain whose links all read differently never folds. Whatever lies deeper than this shares one position, which
 * bounds each walk up from one. */
enum { DEEPEST_POSITION = 256 };

struct builder {
    const struct analysis *analysis;
    const struct dates *dates;
    struct positions *out;
    struct map children;   /* a position and a symbol, to the position that they lead to */
    struct map shapes;     /* a cycle's number, to what it is made of */
    VEC(uint64_t) pending; /* for an inner part: the names passed since its owner */
};

/* Names that differ only in a number, such as layer1 and layer2, read the same. */
static uint64_t hash_name(const struct graph *graph, name_id name) {
    uint64_t hash = 0;
    for (const char *letter = graph_name(graph, name); *letter; letter++) {
        if (!isdigit((unsigned char)*letter)) hash = hash_mix(hash, (uint8_t)*letter);
    }
    return hash;
}

static uint64_t hash_node(const struct graph *graph, const struct node *node) {
    bool named =
        node->role == ROLE_ROOT || node->role == ROLE_MODULE || node->role == ROLE_FUNCTION || node->role == ROLE_CLASS;
    return hash_pair(node->type, named ? hash_name(graph, node->detail) : 0);
}

/* A cycle's shape is the set of its members' types, however many of each there are. */
static void find_shapes(struct builder *builder) {
    const struct analysis *analysis = builder->analysis;
    struct map seen = {0};
    for (node_id id = 1; id < analysis->graph->nodes.count; id++) {
        uint32_t cycle = fate_is_cycle(analysis->fates.of_node.items[id]) ? analysis->fates.origin.items[id] : 0;
        if (!cycle) continue;
        uint64_t sort = hash_node(analysis->graph, graph_node(analysis->graph, id));
        if (!(*map_slot(&seen, hash_mix(sort, cycle)))++) *map_slot(&builder->shapes, cycle) += (uint32_t)sort;
    }
    map_free(&seen);
}

static uint32_t position_after(struct builder *builder, uint32_t parent, uint64_t symbol, uint8_t role) {
    struct positions *out = builder->out;
    uint16_t depth = out->list.items[parent].depth;
    if (depth == DEEPEST_POSITION) return parent;
    uint32_t *child = map_slot(&builder->children, hash_pair(parent, symbol));
    /* A second time may be chance, as with one task that holds another. A third is a chain. */
    uint32_t nearest = 0;
    for (uint32_t above = parent; !*child && above; above = out->list.items[above].parent) {
        if (out->list.items[above].symbol != symbol) continue;
        if (nearest || symbol == HISTORY_SYMBOL) *child = nearest ? nearest : above;
        nearest = above;
    }
    if (!*child) {
        *child = (uint32_t)out->list.count;
        vec_push(&out->list, (struct position){.parent = parent, .symbol = symbol, .depth = depth + 1, .role = role});
    }
    return *child;
}

static uint64_t origin_symbol(const struct builder *builder, node_id id) {
    const struct analysis *analysis = builder->analysis;
    const struct node *node = graph_node(analysis->graph, id);
    enum fate fate = analysis->fates.of_node.items[id];
    if (fate_is_cycle(fate)) return hash_pair(fate, map_get(&builder->shapes, analysis->fates.origin.items[id]));
    /* A block with no type is known only by the line that made it. */
    bool by_site = fate == FATE_ORPHANED && node->site < analysis->timeline->sites.count;
    return hash_mix(hash_pair(fate, hash_node(analysis->graph, node)),
                    by_site ? analysis->timeline->sites.items[node->site].frame : 0);
}

static void place(struct builder *builder, node_id id) {
    const struct graph *graph = builder->analysis->graph;
    struct positions *out = builder->out;
    const struct node *node = graph_node(graph, id);
    const struct edge *edge = paths_way_in(&builder->analysis->paths, graph, id);
    uint32_t parent = edge ? out->of_node.items[edge->from] : 0;
    uint64_t symbol = 0;
    if (edge) {
        const struct node *source = graph_node(graph, edge->from);
        uint64_t names = builder->pending.items[edge->from];
        if (edge->label && source->role != ROLE_CONTAINER) names = hash_mix(names, hash_name(graph, edge->label));
        if (analysis_is_inner_part(graph, edge)) {
            builder->pending.items[id] =
                node->role == ROLE_PLUMBING && node->detail ? hash_mix(names, node->detail) : names;
            out->of_node.items[id] = parent;
            return;
        }
        symbol = hash_mix(hash_pair(names, hash_node(graph, node)), out->list.items[parent].role);
    }
    if (!edge || node->role == ROLE_AUTOGRAD) symbol = edge ? HISTORY_SYMBOL : origin_symbol(builder, id);
    out->of_node.items[id] = position_after(builder, parent, symbol, node->role);
    struct position *position = &out->list.items[out->of_node.items[id]];
    position->oldest |= (step_set)1 << steps_oldest(out->held.items[id]);
    position->newest |= (step_set)1 << steps_newest(out->held.items[id]);
    /* A node that was not tracked is known only by what it holds. */
    position->made |= node->site ? dates_of_birth(builder->dates, node) : out->held.items[id];
}

static void find_growth(struct positions *positions, int steps) {
    for (uint32_t id = 1; id < positions->list.count; id++) {
        struct position *position = &positions->list.items[id];
        struct position *parent = &positions->list.items[position->parent];
        position->growth = parent->growth;
        if (position->growth || !position_made_in(position, steps) ||
            (steps_count(position->oldest) < steps && steps_count(position->newest) < steps))
            continue;
        position->growth = id;
        parent->holds_growth = true;
    }
}

/* The nodes on the way to a suspect one, each after its parent. Beside a small leak they are few. */
static void list_holders(const struct analysis *analysis, const step_sets *born, id_vec *out) {
    byte_vec holds = {0};
    vec_resize(&holds, born->count);
    for (node_id id = 1; id < born->count; id++) {
        for (node_id at = born->items[id] ? id : 0; at && !holds.items[at];) {
            holds.items[at] = 1;
            const struct edge *edge = paths_way_in(&analysis->paths, analysis->graph, at);
            at = edge ? edge->from : 0;
        }
    }
    vec_each(const node_id, id, &analysis->paths.order) {
        if (holds.items[*id]) vec_push(out, *id);
    }
    vec_free(&holds);
}

void positions_find(const struct analysis *analysis, const struct dates *dates, struct positions *out) {
    *out = (struct positions){0};
    struct builder builder = {.analysis = analysis, .dates = dates, .out = out};
    const step_sets *born = &dates->of_suspect;
    size_t nodes = analysis->graph->nodes.count;
    vec_resize(&out->list, 1);
    vec_resize(&out->of_node, nodes);
    vec_resize(&out->held, nodes);
    vec_resize(&builder.pending, nodes);
    id_vec holders = {0};
    list_holders(analysis, born, &holders);
    for (size_t i = holders.count; i-- > 0;) {
        node_id id = holders.items[i];
        const struct edge *edge = paths_way_in(&analysis->paths, analysis->graph, id);
        out->held.items[id] |= born->items[id];
        if (edge) out->held.items[edge->from] |= out->held.items[id];
    }
    find_shapes(&builder);
    vec_each(const node_id, id, &holders) place(&builder, *id);
    vec_free(&holders);
    find_growth(out, dates->steps_to_recur);
    map_free(&builder.children);
    map_free(&builder.shapes);
    vec_free(&builder.pending);
}

void positions_free(struct positions *positions) {
    vec_free(&positions->list);
    vec_free(&positions->of_node);
    vec_free(&positions->held);
}
