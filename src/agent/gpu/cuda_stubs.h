/* What cuda_vtable.c and cuda_stubs.S agree on. */
#ifndef STANCH_AGENT_GPU_CUDA_STUBS_H
#define STANCH_AGENT_GPU_CUDA_STUBS_H

#define STUB_COUNT 256
#define STUB_SIZE 16
#define STUB_SENTINEL 0x7374616e63683f3f

#endif
