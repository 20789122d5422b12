/* NumPy arrays, which the collector does not track. These fields are part of NumPy's C ABI, in 1.x and 2.x alike. */
#include "heap/python_walk.h"

#include "base/text.h"

enum { OWNS_ITS_DATA = 0x4, MOST_DIMENSIONS_SHOWN = 8 };

struct numpy_dtype {
    PyObject head;
    PyTypeObject *scalar_type;
    char kind;
};

struct numpy_array {
    PyObject head;
    char *data;
    int rank;
    intptr_t *sizes;
    intptr_t *strides;
    PyObject *base;
    struct numpy_dtype *dtype;
    int flags;
};

static name_id describe(struct walk *walk, const struct numpy_array *array) {
    char detail[256] = "(";
    for (int i = 0; i < array->rank && i < MOST_DIMENSIONS_SHOWN; i++)
        TEXT_APPEND(detail, "%s%ld", i ? ", " : "", (long)array->sizes[i]);
    TEXT_APPEND(detail, "%s) %s", array->rank == 1 ? "," : "",
                text_after_last(array->dtype->scalar_type->tp_name, '.'));
    return walk_name(walk, detail);
}

static void add_field(struct walk *walk, node_id array, PyObject *target, const char *name) {
    node_id node = objects_node(walk, target);
    if (node) graph_add_edge(walk->graph, (struct edge){array, node, walk_constant_name(walk, name), EDGE_OWNING, 0});
}

void arrays_read(struct walk *walk, struct found_object found) {
    const struct numpy_array *array = (const struct numpy_array *)found.object;
    name_id detail = describe(walk, array);
    walk_node(walk, found.node)->detail = detail;
    add_field(walk, found.node, array->base, "base");
    add_field(walk, found.node, &array->dtype->head, "dtype");
    node_id sizes = blocks_find(walk, (uintptr_t)array->sizes);
    if (sizes) natives_claim(walk, found.node, sizes, ROLE_PLUMBING);

    node_id data = array->flags & OWNS_ITS_DATA ? blocks_find(walk, (uintptr_t)array->data) : 0;
    if (!data) return;
    bool holds_objects = array->dtype->kind == 'O' || array->dtype->kind == 'V';
    uint64_t scan_size = walk_state(walk, data)->scan_size;
    natives_claim(walk, found.node, data, holds_objects ? ROLE_PLUMBING : ROLE_BUFFER);
    if (!holds_objects) return;
    walk_state(walk, data)->scan_size = scan_size;
    walk_node(walk, found.node)->flags |= NODE_OPAQUE;
}
