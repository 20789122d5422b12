/* Hooks on PyTorch's CUDA allocator, and on the CUDA runtime's own. They make no CUDA call but the job's. */
#ifndef STANCH_AGENT_GPU_CUDA_MEMORY_H
#define STANCH_AGENT_GPU_CUDA_MEMORY_H

#include <stdbool.h>

/* Puts the hooks into the libraries that have been loaded since the last call. Returns false if one was left out
 * for having a CUDA runtime of another version. */
bool cuda_memory_watch(void);
/* Whether the caching allocator's blocks can be seen in this build. */
bool cuda_memory_sees_blocks(void);

#endif
