/* The private pools of PyTorch's CUDA allocator, and the graph captures that fill them. A capture is a scope whose end
 * is due when its stream's capture is over. */
#ifndef STANCH_AGENT_GPU_CUDA_POOLS_H
#define STANCH_AGENT_GPU_CUDA_POOLS_H

#include "agent/gpu/cuda_vtable.h"

/* Puts the hooks on stream capture into the libraries that have been loaded since the last call. */
void cuda_pools_watch_streams(void);
/* Puts those on pools into the allocator's vtable. */
bool cuda_pools_watch_allocator(void **vtable, struct pool_slots slots);
bool cuda_pools_are_open(void);
bool cuda_pools_are_capturing(void);
/* Ends and releases the pools whose captures have failed and left them open. Returns how many. Call it from the job's
 * own code, outside the allocator. */
size_t cuda_pools_repair(void);
/* Needs the lock. For a start after a pause, in which ends may have been missed. */
void cuda_pools_clear(void);

void cuda_pools_see_block(const void *start, int64_t size, uint8_t space, bool is_segment);
/* The size of a segment from cudaMalloc need not be given. */
void cuda_pools_see_free(const void *start, int64_t size, bool is_segment);

#endif
