/* Exact edges for PyTorch's own objects, from the calibrated layout. */
#include "heap/python_walk.h"

#include "base/text.h"

static uintptr_t object_of(const struct walk *walk, node_id block) {
    return walk_block(walk, block)->address + walk_state(walk, block)->object_offset;
}

static enum torch_family family_of(const struct walk *walk, node_id node) {
    return node && node <= walk->blocks.count ? walk_state(walk, node)->family : FAMILY_NONE;
}

/* `length` becomes the bytes of its own elements, which shows when a small view pins a large storage. */
static void describe_tensor(struct walk *walk, node_id block) {
    char detail[160];
    uint64_t bytes = torch_describe_tensor(walk->heap->torch, object_of(walk, block), detail, sizeof(detail));
    name_id name = walk_name(walk, detail);
    struct node *node = walk_node(walk, block);
    node->role = ROLE_TENSOR;
    node->detail = name;
    node->length = bytes < UINT32_MAX ? (uint32_t)bytes : 0;
}

/* A storage over someone else's memory, such as a NumPy array's, keeps its owner where others repeat the data. */
static void describe_storage(struct walk *walk, node_id block) {
    const struct torch_layout *torch = walk->heap->torch;
    uintptr_t storage = object_of(walk, block);
    uintptr_t data = word_at(storage + torch->storage.data);
    walk_node(walk, block)->role = ROLE_STORAGE;
    node_id buffer = blocks_find(walk, data);
    if (!buffer || walk_state(walk, buffer)->hosts_python) return;
    /* Pinned memory is owned through its allocator's own record of it. */
    if (data == word_at(storage + torch->storage.owned_data) || walk_block(walk, buffer)->pinned) {
        natives_claim(walk, block, buffer, ROLE_BUFFER);
    } else {
        walk_node(walk, buffer)->role = ROLE_BUFFER;
        walk_state(walk, buffer)->scan_size = 0;
        walk_state(walk, buffer)->holds_data = true;
    }
}

static void describe_node(struct walk *walk, node_id block) {
    walk_node(walk, block)->role = ROLE_AUTOGRAD;
    node_id list = blocks_find_start(walk, word_at(object_of(walk, block) + walk->heap->torch->node.next_edges));
    if (!list) return;
    walk_state(walk, list)->family = FAMILY_EDGE_LIST;
    walk_node(walk, list)->role = ROLE_PLUMBING;
}

void torch_edges_describe(struct walk *walk, node_id block) {
    switch (family_of(walk, block)) {
    case FAMILY_TENSOR: describe_tensor(walk, block); break;
    case FAMILY_STORAGE: describe_storage(walk, block); break;
    case FAMILY_NODE: describe_node(walk, block); break;
    case FAMILY_AUTOGRAD_META: walk_node(walk, block)->role = ROLE_PLUMBING; break;
    default: break;
    }
}

static bool is_node_wrapper(const struct torch_layout *torch, const struct wrapper_layout *wrapper) {
    return wrapper == &torch->wrappers[WRAPPER_NATIVE_NODE] || wrapper == &torch->wrappers[WRAPPER_PYTHON_NODE];
}

void torch_edges_from_wrapper(struct walk *walk, struct found_object wrapper, const struct wrapper_layout *layout,
                              bool hides) {
    const struct torch_layout *torch = walk->heap->torch;
    uintptr_t field = (uintptr_t)wrapper.object + layout->to_native;
    bool by_control = torch->nodes_are_shared && is_node_wrapper(torch, layout);
    node_id native = natives_guess(walk, word_at(by_control ? field + WORD : field)).to;
    if (!native) return;
    enum edge_strength strength = EDGE_WEAK;
    if (layout->ownership != OWNED_BY_NATIVE)
        strength = torch_wrapper_owns_native(layout, word_at(field)) ? EDGE_OWNING : EDGE_BORROWED;
    /* A wrapper hides from the collector because C++ can hand it out again, attributes and all. */
    if (hides && strength == EDGE_OWNING && layout->ownership == OWNS_ONE_WAY) {
        graph_add_edge(walk->graph, (struct edge){native, wrapper.node, 0, EDGE_PRESERVING, EDGE_WRAPPER});
    }
    graph_add_edge(walk->graph, (struct edge){wrapper.node, native, 0, (uint8_t)strength, EDGE_WRAPPER});
    if (walk_node(walk, native)->role == ROLE_TENSOR)
        walk_node(walk, wrapper.node)->detail = walk_node(walk, native)->detail;
}

/* The layout of the wrapper that the object points back to, if it has one and the wrapper points to it in turn. */
static const struct wrapper_layout *find_wrapper(struct walk *walk, node_id native, uintptr_t *wrapper_out) {
    const struct torch_layout *torch = walk->heap->torch;
    uintptr_t object = object_of(walk, native);
    for (const struct wrapper_layout *layout = torch->wrappers; layout < torch->wrappers + WRAPPER_KINDS; layout++) {
        if (!layout->to_wrapper ||
            object + layout->to_wrapper + WORD > walk_block(walk, native)->address + walk_block(walk, native)->size)
            continue;
        uintptr_t wrapper = word_at(object + layout->to_wrapper) & ~(uintptr_t)1;
        if (!wrapper || !objects_guess(walk, wrapper) ||
            objects_type(walk, Py_TYPE((PyObject *)wrapper))->wrapper != layout)
            continue;
        *wrapper_out = wrapper;
        if (word_at(wrapper + layout->to_native) == object) return layout;
    }
    *wrapper_out = 0;
    return NULL;
}

void torch_edges_to_wrapper(struct walk *walk, node_id native, uintptr_t *wrapper_out) {
    const struct wrapper_layout *layout = find_wrapper(walk, native, wrapper_out);
    if (!layout) return;
    node_id wrapper = objects_guess(walk, *wrapper_out);
    bool owns = torch_native_owns_wrapper(layout, object_of(walk, native), walk_node(walk, native)->count);
    graph_add_edge(walk->graph, (struct edge){native, wrapper, 0, owns ? EDGE_OWNING : EDGE_BORROWED, EDGE_WRAPPER});
}

struct field {
    enum torch_family from;
    enum torch_family to;
    size_t offset; /* or ANY_OFFSET */
    enum edge_strength strength;
    const char *label;
};

#define ANY_OFFSET SIZE_MAX

void torch_edges_refine(struct walk *walk, size_t offset, struct edge *edge) {
    const struct torch_layout *torch = walk->heap->torch;
    size_t to_node = torch->nodes_are_shared ? WORD : 0;
    const struct field fields[] = {
        {FAMILY_TENSOR, FAMILY_STORAGE, torch->tensor.storage, EDGE_OWNING, ""},
        {FAMILY_TENSOR, FAMILY_AUTOGRAD_META, torch->tensor.autograd_meta, EDGE_OWNING, ""},
        {FAMILY_AUTOGRAD_META, FAMILY_TENSOR, torch->meta.grad, EDGE_OWNING, "grad"},
        {FAMILY_AUTOGRAD_META, FAMILY_TENSOR, torch->meta.base, EDGE_OWNING, "_base"},
        {FAMILY_AUTOGRAD_META, FAMILY_NODE, torch->meta.grad_fn + to_node, EDGE_OWNING, "grad_fn"},
        {FAMILY_AUTOGRAD_META, FAMILY_NODE, torch->meta.accumulator + to_node, EDGE_WEAK, "grad_accumulator"},
        {FAMILY_NODE, FAMILY_EDGE_LIST, torch->node.next_edges, EDGE_OWNING, "next_functions"},
        {FAMILY_EDGE_LIST, FAMILY_NODE, ANY_OFFSET, EDGE_OWNING, ""},
        /* Where a SavedVariable lies differs from node to node, so the tensor's count has to confirm it. */
        {FAMILY_NODE, FAMILY_TENSOR, ANY_OFFSET, EDGE_GUESSED, "saved_tensors"},
    };
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        if (field->from != family_of(walk, edge->from) || field->to != family_of(walk, edge->to)) continue;
        if (field->offset != offset && field->offset != ANY_OFFSET) continue;
        const char *owner = names_get(&walk->graph->names, walk_node(walk, edge->from)->type);
        bool accumulates = field->to == FAMILY_TENSOR && text_ends_with(owner, "AccumulateGradE");
        edge->strength = (uint8_t)field->strength;
        edge->label = walk_constant_name(walk, accumulates ? "variable" : field->label);
        return;
    }
    /* A SavedVariable may point to the accumulator of the leaf that it saved. Only in old releases is that pointer
     * weak, and the leaf's own is then not the only one. */
    if (family_of(walk, edge->from) == FAMILY_NODE && family_of(walk, edge->to) == FAMILY_NODE &&
        walk_node(walk, edge->to)->weak > 1 &&
        text_ends_with(names_get(&walk->graph->names, walk_node(walk, edge->to)->type), "AccumulateGradE")) {
        edge->strength = EDGE_WEAK;
    }
}
