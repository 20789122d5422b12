/* Finds where the CUDA allocator's vtable has its methods for pools, which moves from release to release. */
#ifndef STANCH_AGENT_GPU_CUDA_VTABLE_H
#define STANCH_AGENT_GPU_CUDA_VTABLE_H

#include "foreign/cpython/cpython.h"

struct pool_slots {
    uint32_t begin;
    uint32_t end;
    uint32_t release;
};

/* `bindings` is torch._C. Needs the GIL. The allocator itself is not called. */
bool cuda_vtable_find_slots(void *allocator, PyObject *bindings, struct pool_slots *out);

#endif
