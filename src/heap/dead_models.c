/* A root for each dead model, which points to its weights and holds nothing. */
#include "heap/walk.h"

#include "record/graph_file.h"

static node_id add_root(struct walk *walk, const struct heap_model *model) {
    node_id root = roots_add(walk, DEAD_MODEL_ROOT, model->name, 0);
    walk_node(walk, root)->length = model->number;
    walk_node(walk, root)->born = model->born;
    return root;
}

void dead_models_add_roots(struct walk *walk) {
    vec_each(const struct heap_model, model, &walk->heap->dead_models) {
        node_id root = 0;
        struct map seen = {0}; /* tied weights are listed by each of their modules */
        vec_each(const uintptr_t, address, &model->tensors) {
            node_id tensor = blocks_find_start(walk, *address);
            if (!tensor || walk_node(walk, tensor)->role != ROLE_TENSOR || !walk_node(walk, tensor)->count) continue;
            if (!root) root = add_root(walk, model);
            if (!(*map_slot(&seen, tensor))++)
                graph_add_edge(walk->graph, (struct edge){root, tensor, 0, EDGE_BORROWED, 0});
        }
    }
}
