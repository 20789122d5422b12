/* One heap at one moment: Python objects, native blocks and roots, with the references among them.
 *
 * Node 0 is "no node". Edges may be added in any order; graph_index then groups them by source, and only after that
 * may graph_each_edge be used. The numbers of these enums are stored in records, so they never change.
 *
 * This folder has algorithms on that graph. They know nothing of Python, PyTorch or steps. */
#ifndef STANCH_GRAPH_GRAPH_H
#define STANCH_GRAPH_GRAPH_H

#include "base/names.h"

typedef uint32_t node_id;

enum node_role {
    ROLE_BLOCK = 0,  /* native memory with no known type */
    ROLE_ROOT = 1,   /* a frame, a static, a table of the interpreter */
    ROLE_OBJECT = 2, /* any other Python object */
    ROLE_MODULE = 3,
    ROLE_CLASS = 4,
    ROLE_FUNCTION = 5,
    ROLE_CONTAINER = 6, /* has a length */
    ROLE_PLUMBING = 7,  /* part of its owner, to a user: a __dict__, a closure, a cell, a control block */
    ROLE_TENSOR = 8,    /* a tensor's Python object, or its TensorImpl */
    ROLE_STORAGE = 9,
    ROLE_AUTOGRAD = 10, /* an autograd node, or its Python object */
    ROLE_NATIVE = 11,   /* a C++ object; its type is a mangled name */
    ROLE_BUFFER = 12,   /* the elements of a tensor or an array */
    ROLE_COUNT
};

enum node_flag {
    NODE_PYTHON = 1 << 0,
    NODE_TRACKED = 1 << 1,      /* on one of the collector's lists */
    NODE_COUNTED = 1 << 2,      /* `count` holds */
    NODE_ROOT = 1 << 3,         /* alive whatever refers to it */
    NODE_USER = 1 << 4,         /* defined by, or running, the user's own code */
    NODE_MANGLED = 1 << 5,      /* `type` is a mangled C++ name; for a root, `detail` is */
    NODE_DOUBTFUL = 1 << 6,     /* a root that is full of stale pointers, such as a C stack */
    NODE_POOLED = 1 << 7,       /* a block from Python's small-object allocator, perhaps resting on a free list */
    NODE_OPAQUE = 1 << 8,       /* an extension object whose type has no tp_traverse */
    NODE_FROZEN = 1 << 9,       /* put out of the collector's reach by gc.freeze() */
    NODE_SHARED = 1 << 10,      /* a mapping of shared memory */
    NODE_FILE = 1 << 11,        /* a mapping of any other file */
    NODE_LAST_RESORT = 1 << 12, /* a root with free lists, whose guesses hold only what no other guess could */
    NODE_CRASHED = 1 << 13,     /* its tp_traverse did, so its edges are scanned ones */
    NODE_HUNG = 1 << 14,        /* the same for one that does not end */
    NODE_POINTS_OUT = 1 << 15,  /* leads to memory of its own that no hook saw, while such memory grows */
};

/* What limits a container's items. The kind is the low bits of a node's `bound`, and the limit the rest. */
enum bound_kind {
    BOUND_NONE = 0,
    BOUND_MAXLEN = 1,
    BOUND_MAXSIZE = 2,
    BOUND_FLIGHT_RECORDER = 3,
    BOUND_LIMIT = 4,
    BOUND_KINDS
};
enum { BOUND_KIND_BITS = 3 };

struct node {
    uint64_t size __attribute__((packed, aligned(4))); /* or each of millions of nodes would end in padding */
    uint32_t count;                                    /* strong references that the object says it has */
    uint32_t weak;                                     /* C++ weak references, likewise */
    name_id type;
    name_id detail;  /* a shape, or the name of a function, class, module, static or cell */
    uint32_t length; /* the items of a container, a cache or a ring */
    uint32_t site;   /* the timeline's site that allocated it, or 0 */
    uint32_t born;   /* how many samples the timeline had by then */
    uint16_t flags;
    uint8_t role;
    uint8_t descriptors; /* that are open for the file behind a mapping */
    uint32_t bound;      /* 0 if it declares none */
};

enum edge_strength {
    EDGE_GUESSED = 0, /* a word that looks like a pointer */
    EDGE_OWNING = 1,
    EDGE_BORROWED = 2,
    EDGE_WEAK = 3,       /* a C++ weak pointer: it keeps the block, not the object */
    EDGE_PRESERVING = 4, /* keeps its target without adding to its count */
    EDGE_STRENGTH_COUNT
};

enum edge_flag {
    EDGE_COLLECTOR = 1 << 0, /* tp_traverse reports it */
    EDGE_WRAPPER = 1 << 1,   /* joins a C++ object and its own Python object */
    EDGE_ITEM = 1 << 2,      /* to a container's item; the label, if any, is its key */
    EDGE_KEY = 1 << 3,       /* to a dictionary's key */
    EDGE_USER_NAME = 1 << 4, /* the user's own code assigns an attribute of this name; in older records, mentions it */
    EDGE_INTERIOR = 1 << 5,  /* points far inside its target, or is an address kept in a Python int */
};

struct edge {
    node_id from;
    node_id to;
    name_id label;
    uint8_t strength;
    uint8_t flags;
};

/* One frame of a native stack under which a site allocated a block of this size. Innermost first. */
struct native_frame {
    uint32_t site;
    uint32_t depth; /* 0 begins a stack; a site may have several for one size */
    uint64_t size;
    name_id library;
    name_id symbol; /* mangled; empty where the library has no symbol for it */
    uint64_t offset;
    uint32_t survivors; /* how many of the blocks that the stack was seen to allocate are still there */
};

struct failed_allocation {
    uint64_t size;
    uint32_t site;
};

/* A block that has a row in the file of lifetimes. */
struct traced_block {
    node_id node;
    uint32_t born;
};

enum mention_kind {
    MENTION_READ = 0,
    MENTION_WRITE = 1,
    MENTION_POSITION = 2,
    MENTION_LOOP = 3,
    MENTION_DELETE = 4,
    MENTION_ATTRIBUTE = 5
};

/* Where the user's code names a variable. Those of a frame lie together, in the order of its instructions. Among them
 * are two sorts with no name: first its position, and then each loop as it begins. Any code that reads a global or an
 * attribute has one with no frame. */
struct mention {
    node_id frame;
    name_id name;
    name_id file; /* of a position, and of one with no frame */
    uint32_t line;
    uint32_t last_line; /* of a loop */
    uint8_t kind;
};

struct graph {
    struct names names;
    VEC(struct node) nodes;
    VEC(struct edge) edges;
    VEC(struct native_frame) native_frames;
    VEC(struct traced_block) traced; /* these four only at a peak */
    VEC(struct mention) mentions;
    uint32_t moment; /* see struct lifetime */
    uint64_t level;  /* likewise */
    id_vec first_edge;
    uint32_t sample;                 /* how many samples the timeline had at this moment */
    uint32_t unreadable;             /* objects whose references could not be read */
    struct failed_allocation failed; /* the one that called for this snapshot, if any */
    node_id target;                  /* what stanch.why() asked about */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its argument */
#define graph_each_edge(item, graph, node) \
    for (const struct edge *item = (graph)->edges.items + (graph)->first_edge.items[node], \
                           *item##_end = (graph)->edges.items + (graph)->first_edge.items[(node) + 1]; \
         item < item##_end; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline struct node *graph_node(const struct graph *graph, node_id id) { return &graph->nodes.items[id]; }

static inline uint32_t graph_bound_limit(const struct node *node) { return node->bound >> BOUND_KIND_BITS; }

/* A kind from a later release reads as none. */
static inline enum bound_kind graph_bound_kind(const struct node *node) {
    uint32_t kind = node->bound % (1 << BOUND_KIND_BITS);
    return kind < BOUND_KINDS ? (enum bound_kind)kind : BOUND_NONE;
}

/* Of two bounds the tighter stays. A limit below 1 is none, and so is one of over 500 million, such as sys.maxsize. */
void graph_declare_bound(struct node *node, enum bound_kind kind, double limit);

enum { GRAPH_LOOK_AHEAD = 16 };

/* A search that is GRAPH_LOOK_AHEAD nodes before `later`, and half as many before `soon`, then does not wait for the
 * edges of either. */
static inline void graph_fetch_edges(const struct graph *graph, node_id soon, node_id later) {
    __builtin_prefetch(&graph->first_edge.items[later]);
    __builtin_prefetch(&graph->edges.items[graph->first_edge.items[soon]]);
}

static inline node_id graph_add_node(struct graph *graph, struct node node) {
    if (graph->nodes.count == 0) vec_resize(&graph->nodes, 1);
    vec_push(&graph->nodes, node);
    return (node_id)(graph->nodes.count - 1);
}

static inline void graph_add_edge(struct graph *graph, struct edge edge) { vec_push(&graph->edges, edge); }

/* Whether every id and enum is in range. Call it before graph_index on a graph from outside. */
bool graph_is_valid(const struct graph *graph);
/* For asserts: whether it is valid, and also as a walk makes them, with flags that agree and a true index if any. */
bool graph_is_consistent(const struct graph *graph);
/* Names that are used most, those of types and edges, then come first. */
void graph_drop_unused_names(struct graph *graph);
void graph_index(struct graph *graph);
void graph_free(struct graph *graph);

#endif
