/* The owning pointers of PyTorch's objects that a report can do with guessing, and a proof cannot. They are measured by
 * python/stanch/_contain.py. An offset of 0 is one that was not found, and is not followed. */
#ifndef STANCH_AGENT_CONTAIN_OWNING_POINTERS_H
#define STANCH_AGENT_CONTAIN_OWNING_POINTERS_H

#include "foreign/cpython/cpython.h"

#include "foreign/torch/torch.h"

enum { MOST_HOOK_LISTS = 8, PACKED_PARTS = 3 };

/* A vector of hooks, in a node or in a tensor's AutogradMeta. Those of one class own a dictionary. */
struct hook_list {
    bool in_node;
    size_t offset;
    uintptr_t vtable;
    size_t dictionary;
};

struct owning_pointers {
    bool is_measured;      /* as far as this release allows */
    size_t edge_size;      /* of one of a node's next_functions */
    size_t variable;       /* in an AccumulateGrad */
    size_t backward_hooks; /* in a tensor's Python object */
    struct hook_list hook_lists[MOST_HOOK_LISTS];
    size_t hook_list_count;
    struct {
        bool starts_with_tensor;
        size_t hooks;
        uintptr_t hooks_vtable;
        size_t packed[PACKED_PARTS]; /* in those hooks: the two functions, and what the first returned */
    } saved;
};

extern struct owning_pointers owning_pointers;

/* Does nothing after the first call. Needs the GIL and a complete layout. May leave an exception set. */
void owning_pointers_measure(void);
/* The C++ object behind a pybind11 one. */
uintptr_t owning_pointers_bound_object(PyObject *instance);

#endif
