/* Warp has a copy of the CUDA runtime inside it, so its buffers are counted at its own functions. */
#ifndef STANCH_AGENT_GPU_WARP_H
#define STANCH_AGENT_GPU_WARP_H

#include <stdbool.h>

/* Hooks them once Warp has started. Returns false if it has, and they were not found. Needs the GIL. */
bool warp_look(void);

#endif
