/* The state that the parts of heap_read share. Private to this folder. For a program with no Python,
 * no_python.c stands in for the files that include python_walk.h. */
#ifndef STANCH_HEAP_WALK_H
#define STANCH_HEAP_WALK_H

#include "foreign/cxx/cxx.h"
#include "heap/heap.h"

enum { LARGEST_PLAIN_SCAN = 256 * 1024, FETCHED_AHEAD = 8 };

/* The block with index i is node i + 1. */
struct block_state {
    uint64_t scan_size;  /* how many of its bytes may hold pointers */
    uint32_t scan_start; /* and how many of the first of those are stale */
    node_id stands_for;  /* for a separate control block: the object that its counts belong to */
    uint8_t object_offset;
    uint8_t family;    /* enum torch_family */
    bool holds_data;   /* a tensor or an array has its elements in it */
    bool hosts_python; /* it is a Python object */
    bool shared;       /* owned by shared_ptr, so a pointer to the object itself owns nothing */
};

/* What the object being read knows about one of its targets. */
struct mark {
    node_id labelled_by;
    node_id reported_by;
    name_id label;
    uint32_t flags : 8;
    uint32_t alias : 24; /* another name that it has for the same target; an index plus one */
};

struct alias {
    name_id label;
    uint32_t next;
};

enum {
    USER_SPACE_BITS = 48,
    REALM_BITS = 34,
    REGION_BITS = 22,
    PAGE_BITS = 12,
    STRIP_BITS = 8,
    CELL_BITS = 5,
    CONSTANT_NAMES = 1 << 14
};

/* What lies at an address is looked up by its place and not by a hash, so that neighbours share their cache lines. The
 * tables nest like page tables, by index. The first of each sort stays empty, and stands for all that are missing. */
struct page {
    uint32_t strips;
    uint32_t cells;
};

struct region_pages {
    struct page pages[1 << (REGION_BITS - PAGE_BITS)];
};

struct realm {
    uint32_t regions[1 << (REALM_BITS - REGION_BITS)];
    bool has_long_block[1 << (REALM_BITS - REGION_BITS)];
};

/* For each strip of a page, the first block that ends after the strip begins. */
struct page_strips {
    node_id first[1 << (PAGE_BITS - STRIP_BITS)];
};

/* A cell has the node of the Python object that starts in it, and below that the word at which it does. */
struct page_cells {
    uint32_t objects[1 << (PAGE_BITS - CELL_BITS)];
};

struct constant_name {
    const char *text;
    name_id name;
};

struct walk {
    const struct heap *heap;
    struct graph *graph;
    mappings memory;
    VEC(struct block_state) blocks;
    id_vec realm_at;
    VEC(struct realm) realms;
    VEC(struct region_pages) regions;
    VEC(struct page_strips) strips;
    VEC(struct page_cells) cells;
    struct map crowded; /* from address to node, for an object whose cell was taken */
    heap_blocks long_blocks;
    id_vec long_nodes; /* the node of each */
    struct map types;  /* address to an index into type_facts, plus one */
    VEC(struct type_facts) type_facts;
    VEC(struct found_object) unread;
    VEC(struct mark) marks;
    VEC(struct alias) aliases;    /* of the object being read */
    struct map user_names;        /* the set of the attributes that their code assigns */
    struct map code_read;         /* a set of the addresses of that code */
    struct map user_globals;      /* and of the addresses of their modules' dictionaries */
    struct map files;             /* the address of a file's name, to 1 for a library's and 2 for the user's */
    struct map descriptors_taken; /* like the heap's open_files */
    VEC(uintptr_t) threads;       /* those whose thread-locals are read by name */
    uintptr_t interpreter;        /* its state, which is a root of its own */
    size_t interpreter_size;
    id_vec bookkeepers;
    struct map untracked_stretches;           /* a set */
    VEC(struct constant_name) constant_names; /* a cache of a fixed size */
};

static inline struct node *walk_node(const struct walk *walk, node_id id) { return graph_node(walk->graph, id); }
static inline const struct heap_block *walk_block(const struct walk *walk, node_id id) {
    return &walk->heap->blocks.items[id - 1];
}
static inline struct block_state *walk_state(const struct walk *walk, node_id id) {
    return &walk->blocks.items[id - 1];
}
/* For a pass over the blocks, each of which would otherwise wait for its memory in turn. */
static inline void walk_fetch_ahead(const struct walk *walk, node_id id) {
    if (id + FETCHED_AHEAD <= walk->blocks.count && walk_state(walk, id + FETCHED_AHEAD)->scan_size)
        __builtin_prefetch((const void *)walk_block(walk, id + FETCHED_AHEAD)->address);
}
static inline name_id walk_name(const struct walk *walk, const char *name) {
    return names_add(&walk->graph->names, name);
}

/* The same for text that stays where and as it is, which is then known by its address. */
static inline name_id walk_constant_name(struct walk *walk, const char *text) {
    struct constant_name *known = &walk->constant_names.items[hash_mix(0, (uintptr_t)text) % CONSTANT_NAMES];
    if (known->text != text) *known = (struct constant_name){text, walk_name(walk, text)};
    return known->name;
}

/* block_index.c: what lies at an address. */
void blocks_index(struct walk *walk);
/* The node of the block that contains the address, or 0. */
node_id blocks_find(const struct walk *walk, uintptr_t address);
node_id blocks_find_start(const struct walk *walk, uintptr_t address);
bool blocks_in_arena(const struct walk *walk, uintptr_t address);
/* The node of the Python object that was noted at exactly this address, or 0. */
node_id blocks_find_object(const struct walk *walk, uintptr_t address);
/* Starts to fetch what is needed to look at this word, which need not be an address. */
void blocks_fetch_object(const struct walk *walk, uintptr_t word);
void blocks_note_object(struct walk *walk, uintptr_t address, node_id id);

/* fault_guard.c */
enum guard_outcome { GUARD_RETURNED, GUARD_CRASHED, GUARD_HUNG };
void guard_install(void);
enum guard_outcome guard_attempt(struct walk *walk, void (*read)(struct walk *, const void *), const void *argument);
/* Inside an attempt: says whose code runs. An extension's has half a second, and after progress as much again. */
void guard_enter_extension(bool has_progressed);
void guard_leave_extension(void);
_Noreturn void guard_give_up(void);
/* Runs `read`, and counts it as unreadable if it faults. */
void guard_call(struct walk *walk, void (*read)(struct walk *, const void *), const void *argument);

/* python_objects.c: finding Python objects. */
void objects_find_in_blocks(struct walk *walk);
/* The node of the object that a word points to, if it does, queued for reading if new. */
node_id objects_guess(struct walk *walk, uintptr_t address);
/* pybind11's table of instances has an entry {next, C++ object, Python object} for each, and owns neither. */
bool objects_is_pybind_entry(struct walk *walk, const struct heap_block *block);
/* Its table for keep_alive has an entry {next, nurse, vector of patients}, which lasts as long as the nurse. If the
 * block is one, the nurse gets the edge to them. */
bool objects_follow_keep_alive(struct walk *walk, const struct heap_block *block);

/* python_references.c: the edges of every queued Python object, until none is left. */
void references_read_all(struct walk *walk);

/* cxx_containers.c: marks as stale the unused parts of the C++ containers in a block. `argument` points to its node. */
void containers_trim(struct walk *walk, const void *argument);

/* native_blocks.c */
void natives_identify(struct walk *walk);
void natives_scan_all(struct walk *walk);
/* The edge that this word would be, with no source yet; `to` is 0 if it points to nothing. */
struct edge natives_guess(struct walk *walk, uintptr_t word);
void natives_scan_range(struct walk *walk, node_id from, uintptr_t start, uintptr_t end);
/* Makes a block the unscanned property of `owner`. */
void natives_claim(struct walk *walk, node_id owner, node_id block, enum node_role role);

/* untracked_memory.c. The word is one of `from`. */
void untracked_follow(struct walk *walk, node_id from, uintptr_t word);
static inline void untracked_see_word(struct walk *walk, node_id from, uintptr_t word) {
    if (walk->heap->untracked.count && spans_touch(walk->heap->untracked, word, 1)) untracked_follow(walk, from, word);
}

/* torch_edges.c */
void torch_edges_describe(struct walk *walk, node_id block);
/* Improves a guess, found at this offset of a PyTorch object, with what calibration knows. */
void torch_edges_refine(struct walk *walk, size_t offset, struct edge *edge);
void torch_edges_to_wrapper(struct walk *walk, node_id native, uintptr_t *wrapper_out);

/* cuda_bookkeeping.c: an allocator's own tables point to every block that it has handed out, and hold none. */
void allocator_tables_see_root(struct walk *walk, node_id root, const char *library);
void allocator_tables_disown(struct walk *walk);

/* dead_models.c */
void dead_models_add_roots(struct walk *walk);

/* python_roots.c and native_roots.c */
void roots_add_python(struct walk *walk);
node_id roots_add(struct walk *walk, const char *kind, const char *name, uint16_t flags);
void statics_add_roots(struct walk *walk);

#endif
