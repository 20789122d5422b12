/* Native blocks: what each one is, and which of its words point to something. */
#include "heap/walk.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "foreign/glibc/glibc.h"

/* A pointer to a base class or past an allocator's own header lands near the start of its block, and one
 * aligned by hand within a page or two. One further in is a cursor, or is left over from the block's last user. */
enum { NEAR_THE_START = 64, FURTHEST_OWNING = 8192 };

struct class_facts {
    name_id name;
    enum control_kind control;
    enum torch_family family;
    bool intrusive;
};

struct classes {
    struct map by_vtable;
    VEC(struct class_facts) facts;
    node_id block; /* the one being identified */
};

static struct class_facts class_at(struct walk *walk, struct classes *classes, uintptr_t object) {
    if (word_at(object) < 4 * KIB || word_at(object) >> USER_SPACE_BITS) return (struct class_facts){0};
    uint32_t index = map_get(&classes->by_vtable, word_at(object));
    if (!index) {
        const struct mapping *mapping = mappings_find(&walk->memory, word_at(object));
        if (!mapping || !mapping->from_file) return (struct class_facts){0};
        struct class_facts facts = {0};
        const char *name = rtti_name(&walk->memory, object);
        if (name) {
            facts =
                (struct class_facts){walk_name(walk, name), rtti_control_kind(name),
                                     torch_family_of(&walk->memory, object), torch_is_intrusive(&walk->memory, object)};
        }
        vec_push(&classes->facts, facts);
        index = *map_slot(&classes->by_vtable, word_at(object)) = (uint32_t)classes->facts.count;
    }
    return classes->facts.items[index - 1];
}

/* While there are strong references, they hold one weak reference between them. */
static void set_counts(struct node *node, uint32_t strong, uint32_t weak) {
    node->flags |= NODE_COUNTED;
    node->count = strong;
    node->weak = weak - (strong && weak);
}

static node_id managed_by(const struct walk *walk, node_id control) {
    const struct heap_block *block = walk_block(walk, control);
    for (size_t offset = CONTROL_PAYLOAD; offset + WORD <= block->size; offset += WORD) {
        node_id object = blocks_find_start(walk, word_at(block->address + offset));
        if (object && object != control && !walk_state(walk, object)->hosts_python && !walk_state(walk, object)->shared)
            return object;
    }
    return 0;
}

/* A control block and its object become one node with the counts. Once the object is gone, its bytes are stale. */
static void identify_control(struct walk *walk, node_id id, enum control_kind kind) {
    uintptr_t address = walk_block(walk, id)->address;
    uint32_t strong = half_word_at(address + CONTROL_STRONG);
    node_id object = strong && kind == CONTROL_SEPARATE ? managed_by(walk, id) : 0;
    struct block_state *state = walk_state(walk, id);
    set_counts(walk_node(walk, object ? object : id), strong, half_word_at(address + CONTROL_WEAK));
    walk_state(walk, object ? object : id)->shared = true;
    state->object_offset = CONTROL_PAYLOAD;
    state->stands_for = object;
    if (!strong) state->scan_size = 0;
    if (object) graph_add_edge(walk->graph, (struct edge){object, id, 0, EDGE_OWNING, 0});
    if (object || !strong) walk_node(walk, id)->role = ROLE_PLUMBING;
}

static void identify_class(struct walk *walk, const void *argument) {
    struct classes *classes = *(struct classes *const *)argument;
    node_id id = classes->block;
    struct block_state *state = walk_state(walk, id);
    uintptr_t address = walk_block(walk, id)->address;
    struct class_facts facts = class_at(walk, classes, address);
    if (!facts.name) return;
    struct node *node = walk_node(walk, id);
    node->role = ROLE_NATIVE;
    node->flags |= NODE_MANGLED;
    node->type = facts.name;
    if (facts.control && state->scan_size >= CONTROL_PAYLOAD) {
        identify_control(walk, id, facts.control);
        if (facts.control != CONTROL_IN_PLACE || state->scan_size < CONTROL_PAYLOAD + WORD) return;
        facts = class_at(walk, classes, address + CONTROL_PAYLOAD);
        if (facts.name) node->type = facts.name;
    }
    const struct torch_layout *torch = walk->heap->torch;
    if (!torch->complete) return;
    state->family = (uint8_t)facts.family;
    if (facts.intrusive && !state->shared) {
        uint32_t strong = torch_strong_count(torch, address);
        uint32_t weak = torch_weak_count(torch, address);
        /* With both at zero it is owned some other way, by a unique_ptr or a shared_ptr. */
        if (strong || weak) set_counts(node, strong, weak);
    }
}

static void describe_torch(struct walk *walk, const void *argument) {
    torch_edges_describe(walk, *(const node_id *)argument);
}

void natives_identify(struct walk *walk) {
    struct classes classes = {0};
    struct classes *shared = &classes;
    for (classes.block = 1; classes.block <= walk->blocks.count; classes.block++) {
        walk_fetch_ahead(walk, classes.block);
        if (walk_state(walk, classes.block)->scan_size >= WORD) guard_call(walk, identify_class, &shared);
    }
    for (node_id id = 1; id <= walk->blocks.count; id++) {
        if (walk_state(walk, id)->family) guard_call(walk, describe_torch, &id);
    }
    for (node_id id = 1; id <= walk->blocks.count; id++) {
        walk_fetch_ahead(walk, id);
        if (walk_state(walk, id)->scan_size >= 3 * WORD) guard_call(walk, containers_trim, &id);
    }
}

/* The child gives up its share of a large buffer, so that the job's next write to it makes no copy. */
static void give_up_data(struct walk *walk, node_id block) {
    size_t page = (size_t)getpagesize();
    const struct heap_block *buffer = walk_block(walk, block);
    uintptr_t start = roundup(buffer->address, page);
    if (walk_state(walk, block)->scan_size > LARGEST_PLAIN_SCAN)
        madvise((void *)start, (buffer->address + buffer->size - start) / page * page, MADV_DONTNEED);
}

void natives_claim(struct walk *walk, node_id owner, node_id block, enum node_role role) {
    if (role == ROLE_BUFFER) give_up_data(walk, block);
    walk_state(walk, block)->holds_data |= role == ROLE_BUFFER;
    walk_state(walk, block)->scan_size = 0;
    walk_node(walk, block)->role = (uint8_t)role;
    graph_add_edge(walk->graph, (struct edge){owner, block, 0, EDGE_OWNING, 0});
}

/* Rust's HashMap points at its control bytes, which follow its buckets: one for each of a power of two, and then 8 or
 * 16 more. A block from before a late start may seem 8 longer still. */
static bool is_at_control_bytes(size_t size, size_t offset) {
    size_t buckets = (size - offset) & ~(size_t)31;
    size_t rest = size - offset - buckets;
    return buckets && !(buckets & (buckets - 1)) && offset % buckets == 0 && rest && rest % WORD == 0;
}

struct edge natives_guess(struct walk *walk, uintptr_t word) {
    struct edge edge = {0};
    if (word < 4 * KIB || word >> USER_SPACE_BITS) return edge;
    node_id block = blocks_find(walk, word);
    if (!block || walk_state(walk, block)->hosts_python) {
        edge.to = objects_guess(walk, word);
        return edge;
    }
    const struct block_state *state = walk_state(walk, block);
    size_t offset = word - walk_block(walk, block)->address;
    if (offset > FURTHEST_OWNING && !is_at_control_bytes(walk_block(walk, block)->size, offset)) return edge;
    edge.to = state->stands_for ? state->stands_for : block;
    if (offset > NEAR_THE_START || glibc_may_be_next_chunk(walk_block(walk, block)->size, offset))
        edge.flags = EDGE_INTERIOR;
    /* Of a shared_ptr's two words, the one to the control block is the reference. */
    bool to_control = state->object_offset == CONTROL_PAYLOAD && offset == 0;
    if ((state->shared || state->stands_for) && !to_control) edge.to = 0;
    return edge;
}

/* Counted targets keep every pointer, since each may be a reference. Others need only the first of a run. */
static void add_guess(struct walk *walk, node_id from, struct edge edge) {
    const struct edge *last = walk->graph->edges.count ? vec_last(&walk->graph->edges) : NULL;
    bool counted = walk_node(walk, edge.to)->flags & NODE_COUNTED;
    if (!counted && (edge.to == from || (last && last->from == from && last->to == edge.to))) return;
    edge.from = from;
    graph_add_edge(walk->graph, edge);
}

static bool is_resident(uintptr_t page) {
    unsigned char resident = 1;
    return mincore((void *)page, 1, &resident) != 0 || (resident & 1);
}

void natives_scan_range(struct walk *walk, node_id from, uintptr_t start, uintptr_t end) {
    size_t page = (size_t)getpagesize();
    bool large = end - start > LARGEST_PLAIN_SCAN;
    for (uintptr_t at = roundup(start, WORD); at + WORD <= end; at += WORD) {
        /* A page that was never touched holds nothing, and reading it would cost a fault. */
        if (large && at % page == 0 && !is_resident(at)) {
            at += page - WORD;
            continue;
        }
        untracked_see_word(walk, from, word_at(at));
        struct edge edge = natives_guess(walk, word_at(at));
        if (edge.to) add_guess(walk, from, edge);
    }
}

static void scan_known_object(struct walk *walk, node_id id) {
    const struct block_state state = *walk_state(walk, id);
    uintptr_t object = walk_block(walk, id)->address + state.object_offset;
    uintptr_t wrapper = 0;
    if (state.family) torch_edges_to_wrapper(walk, id, &wrapper);
    for (size_t offset = 0; state.object_offset + offset + WORD <= state.scan_size; offset += WORD) {
        uintptr_t word = word_at(object + offset);
        untracked_see_word(walk, id, word);
        struct edge edge = word == wrapper ? (struct edge){0} : natives_guess(walk, word);
        if (!edge.to || (state.stands_for && word == walk_block(walk, state.stands_for)->address)) continue;
        edge.from = id;
        if (edge.to == id) {
            /* A shared object's pointer to its own control block is enable_shared_from_this. Any other pointer to
             * itself is to a buffer of its own. */
            if (!state.shared) continue;
            edge.strength = EDGE_WEAK;
        } else if (state.family) {
            torch_edges_refine(walk, offset, &edge);
        }
        add_guess(walk, id, edge);
    }
}

static void scan_block(struct walk *walk, const void *argument) {
    node_id id = *(const node_id *)argument;
    const struct heap_block *block = walk_block(walk, id);
    if (walk_node(walk, id)->type || walk_state(walk, id)->family || walk_state(walk, id)->shared) {
        scan_known_object(walk, id);
    } else {
        bool is_entry = objects_is_pybind_entry(walk, block) || objects_follow_keep_alive(walk, block);
        natives_scan_range(walk, id, block->address + walk_state(walk, id)->scan_start,
                           block->address + (is_entry ? WORD : walk_state(walk, id)->scan_size));
    }
}

void natives_scan_all(struct walk *walk) {
    for (node_id id = 1; id <= walk->blocks.count; id++) {
        walk_fetch_ahead(walk, id);
        if (walk_state(walk, id)->scan_size >= WORD) guard_call(walk, scan_block, &id);
        references_read_all(walk);
    }
}
