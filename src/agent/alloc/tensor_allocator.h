/* PyTorch's builds for aarch64 have mimalloc inside them from 2.10, so their CPU tensors pass no hook on malloc. */
#ifndef STANCH_AGENT_ALLOC_TENSOR_ALLOCATOR_H
#define STANCH_AGENT_ALLOC_TENSOR_ALLOCATOR_H

/* Hooks the allocator of CPU tensors, if PyTorch is loaded and has one of its own. The caller has the loader. */
void tensor_allocator_look(void);

#endif
