/* The private pools of PyTorch's CUDA allocator, and the graph captures that fill them. A capture is a scope whose end
 * is due when its stream's capture is over. */
#ifndef STANCH_AGENT_GPU_CUDA_POOLS_H
#define STANCH_AGENT_GPU_CUDA_POOLS_H

#include "agent/gpu/cuda_slots.h"

/* Puts the hooks on stream capture into the libraries that have been loaded since the last call. */
void cuda_pools_watch_streams(void);
/* Puts those on pools into the allocator's vtable. */
bool cuda_pools_watch_allocator(void **vtable, struct pool_slots slots);
bool cuda_pools_are_open(void);

/* `reserved` is what the allocator had to reserve for the block. */
void cuda_pools_see_block(const void *block, int64_t size, int64_t reserved, uint8_t space);
void cuda_pools_see_free(const void *block, int64_t size);

#endif
