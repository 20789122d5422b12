/* The heap of a program with no Python has no objects, and no roots but the native ones. */
#include "heap/walk.h"

void objects_find_in_blocks(struct walk *walk) { (void)walk; }

node_id objects_guess(struct walk *walk, uintptr_t address) {
    (void)walk, (void)address;
    return 0;
}

bool objects_is_pybind_entry(struct walk *walk, const struct heap_block *block) {
    (void)walk, (void)block;
    return false;
}
bool objects_follow_keep_alive(struct walk *walk, const struct heap_block *block) {
    (void)walk, (void)block;
    return false;
}

/* No block is known for PyTorch's, since it is calibrated from Python. */
void torch_edges_describe(struct walk *walk, node_id block) { (void)walk, (void)block; }

void torch_edges_refine(struct walk *walk, size_t offset, struct edge *edge) { (void)walk, (void)offset, (void)edge; }

void torch_edges_to_wrapper(struct walk *walk, node_id native, uintptr_t *wrapper_out) {
    (void)walk, (void)native;
    *wrapper_out = 0;
}

void references_read_all(struct walk *walk) { (void)walk; }

/* The other threads' thread-locals lie on their stacks. */
void roots_add_python(struct walk *walk) { vec_push(&walk->threads, walk->heap->first_thread); }
