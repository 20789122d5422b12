#include "heap/walk.h"

static void mark_user_names(struct walk *walk) {
    vec_each(struct edge, edge, &walk->graph->edges) {
        if (edge->label && map_get(&walk->user_names, edge->label)) edge->flags |= EDGE_USER_NAME;
    }
}

/* The call of stanch.why() has left the address of its argument all over it. */
static void ignore_askers_c_stack(struct walk *walk) {
    if (!walk->graph->target) return;
    vec_each(struct edge, edge, &walk->graph->edges) {
        if (edge->to == walk->graph->target && (walk_node(walk, edge->from)->flags & NODE_DOUBTFUL))
            edge->strength = EDGE_BORROWED;
    }
}

/* Python objects go before the scan of native blocks, because they say which blocks are their own storage. */
bool heap_read(const struct heap *heap, struct graph *out) {
    struct walk walk = {.heap = heap, .graph = out};
    if (!mappings_read(&walk.memory)) return false;
    vec_resize(&walk.constant_names, CONSTANT_NAMES);
    guard_install();
    blocks_index(&walk);
    objects_find_in_blocks(&walk);
    natives_identify(&walk);
    roots_add_python(&walk);
    references_read_all(&walk);
    statics_add_roots(&walk);
    references_read_all(&walk);
    natives_scan_all(&walk);
    mark_user_names(&walk);
    ignore_askers_c_stack(&walk);
    bookkeeping_disown(&walk);
    return true;
}
