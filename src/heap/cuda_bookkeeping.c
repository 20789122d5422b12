/* CUDA's libraries and PyTorch's caching allocator list every block on a device. Taken for holders, their tables would
 * make a block that was never freed look as if it were in use. */
#include "heap/walk.h"

#include "base/text.h"
#include "foreign/cuda/cuda.h"

void allocator_tables_see_root(struct walk *walk, node_id root, const char *library) {
    if (walk->bookkeepers.count && *vec_last(&walk->bookkeepers) == root) return;
    const char *name = text_after_last(library, '/');
    if (text_starts_with(name, CUDA_ALLOCATOR_LIBRARY) || text_starts_with(name, CUDA_LIBRARIES))
        vec_push(&walk->bookkeepers, root);
}

static bool is_on_device(const struct walk *walk, node_id id) {
    return id <= walk->blocks.count && walk_block(walk, id)->on_device;
}

static bool has_device_blocks(const struct walk *walk) {
    for (node_id id = 1; id <= walk->blocks.count; id++) {
        if (is_on_device(walk, id)) return true;
    }
    return false;
}

/* The tables end where Python's objects or PyTorch's tensors begin. */
void allocator_tables_disown(struct walk *walk) {
    if (!has_device_blocks(walk)) return;
    struct graph *graph = walk->graph;
    id_vec *stack = &walk->bookkeepers;
    byte_vec seen = {0};
    vec_resize(&seen, graph->nodes.count);
    graph_index(graph);
    while (stack->count) {
        node_id id = vec_pop(stack);
        graph_each_edge(edge, graph, id) {
            uint8_t role = graph_node(graph, edge->to)->role;
            if (is_on_device(walk, edge->to)) {
                graph->edges.items[edge - graph->edges.items].strength = EDGE_BORROWED;
            } else if ((role == ROLE_BLOCK || role == ROLE_NATIVE) && !seen.items[edge->to]) {
                seen.items[edge->to] = 1;
                vec_push(stack, edge->to);
            }
        }
    }
}
