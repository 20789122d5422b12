#include "agent/alloc/forwarders.h"

struct allocator *forwarded_table;

void *forward_malloc(size_t size) { return forwarded_table->malloc(size); }
void *forward_calloc(size_t count, size_t size) { return forwarded_table->calloc(count, size); }
void *forward_realloc(void *block, size_t size) { return forwarded_table->realloc(block, size); }
void *forward_aligned_alloc(size_t alignment, size_t size) { return forwarded_table->aligned_alloc(alignment, size); }
void *forward_memalign(size_t alignment, size_t size) { return forwarded_table->memalign(alignment, size); }
int forward_munmap(void *address, size_t size) { return forwarded_table->munmap(address, size); }

int forward_posix_memalign(void **out, size_t alignment, size_t size) {
    return forwarded_table->posix_memalign(out, alignment, size);
}

void *forward_mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset) {
    return forwarded_table->mmap(address, size, protection, flags, descriptor, offset);
}

void *forward_mremap(void *address, size_t old_size, size_t new_size, int flags, void *wanted) {
    return forwarded_table->mremap(address, old_size, new_size, flags, wanted);
}

void forward_free(void *block) { forwarded_table->free(block); }
