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

/* Only the data of a tensor or an array is known to have had no pointers. */
static void count_hidden_blocks(struct walk *walk) {
    for (node_id id = 1; walk->heap->holes.count && id <= walk->blocks.count; id++) {
        const struct heap_block *block = walk_block(walk, id);
        if (!walk_state(walk, id)->holds_data && !block->dropped)
            walk->graph->unreadable += spans_touch(walk->heap->holes, block->address, block->size);
    }
}

/* Python objects go before the scan of native blocks, because they say which blocks are their own storage. */
void heap_read(const struct heap *heap, struct graph *out) {
    struct walk walk = {.heap = heap, .graph = out, .memory = heap->memory};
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
    allocator_tables_disown(&walk);
    count_hidden_blocks(&walk);
    dead_models_add_roots(&walk);
}
