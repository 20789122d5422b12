/* The heap of a program with no Python has no objects, and no roots but the native ones. */
#include "heap/walk.h"

void objects_find_in_blocks(struct walk *walk) { (void)walk; }

node_id objects_guess(struct walk *walk, uintptr_t address) {
    (void)walk, (void)address;
    return 0;
}

const struct type_facts *objects_type(struct walk *walk, PyTypeObject *type) {
    (void)walk, (void)type;
    static const struct type_facts none;
    return &none;
}

void references_read_all(struct walk *walk) { (void)walk; }

/* The other threads' thread-locals lie on their stacks. */
void roots_add_python(struct walk *walk) { vec_push(&walk->threads, walk->heap->first_thread); }
