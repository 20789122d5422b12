/* Functions for libraries' import tables. Like those of the preloaded library, they call through a table from which
 * the agent can take its hooks at any moment. */
#ifndef STANCH_AGENT_ALLOC_FORWARDERS_H
#define STANCH_AGENT_ALLOC_FORWARDERS_H

#include "agent/contract.h"

extern struct allocator *forwarded_table;

void *forward_malloc(size_t size);
void *forward_calloc(size_t count, size_t size);
void *forward_realloc(void *block, size_t size);
void *forward_aligned_alloc(size_t alignment, size_t size);
void *forward_memalign(size_t alignment, size_t size);
int forward_munmap(void *address, size_t size);
int forward_posix_memalign(void **out, size_t alignment, size_t size);
void *forward_mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset);
void *forward_mremap(void *address, size_t old_size, size_t new_size, int flags, void *wanted);
void forward_free(void *block);

#endif
