/* Reads a process that stands still into a graph. Only for a snapshot's child: it is the only thread, takes over the
 * handlers for faults and for SIGVTALRM, and never frees what it allocates. The graph is exact if it was cloned between
 * two bytecodes, and otherwise an object or two may be half-built.
 *
 * This folder is the walk alone. It reads the process and changes nothing that the job could see. It knows of the agent
 * only through struct heap. */
#ifndef STANCH_HEAP_HEAP_H
#define STANCH_HEAP_HEAP_H

#include <pthread.h>

#include "foreign/torch/torch.h"
#include "graph/graph.h"

struct heap_block {
    uintptr_t address;
    uint64_t size;
    uint32_t site;
    uint32_t born;
    bool dropped; /* it must not be read: it is CUDA's, or held only data and has been unmapped to make room */
    bool pooled;  /* from Python's small-object allocator */
    bool pinned;
    bool on_device;
    bool inner;    /* cut from another block by an allocator that uses stanch.h */
    bool older;    /* found in the allocator's heap, so its size is rounded up */
    bool reserved; /* an arena of an allocator of its own */
};

typedef VEC(struct heap_block) heap_blocks;

struct heap_model {
    const char *name;
    uint32_t number;
    uint32_t born;
    VEC(uintptr_t) tensors; /* the TensorImpls of its parameters */
};

struct heap {
    mappings memory;        /* the readable ones, as the job had them */
    struct spans holes;     /* what the job keeps from its children, and reads as zeroes here */
    struct spans untracked; /* where memory grows that is in no block */
    heap_blocks blocks;     /* every live block, in order of address */
    heap_blocks arenas;     /* where Python's small objects live, tracked or not; likewise in order */
    struct map open_files;  /* from mappings_file_id to how many descriptors the job has for it */
    VEC(struct heap_model) dead_models;
    bool is_at_peak; /* the graph gets its mentions */
    const struct torch_layout *torch;
    uintptr_t stack_in_use; /* the calling thread's stack belongs to the job from here up */
    pthread_t first_thread;
    void *target; /* two PyObject pointers: the asker's own to what stanch.why() is about, which is taken away, and then
                     whether it was the call's argument; or NULL */
};

void heap_read(const struct heap *heap, struct graph *out);

#endif
