/* glibc's malloc, threads and loader, as Stanch reads them.
 *
 * This folder is all that is known of glibc's insides. Other folders include only this header. */
#ifndef STANCH_FOREIGN_GLIBC_GLIBC_H
#define STANCH_FOREIGN_GLIBC_GLIBC_H

#include "base/mappings.h"

/* ---- malloc ---- */

/* Up to this size, a free chunk cannot be told from a live one. */
enum { GLIBC_LARGEST_FAST_CHUNK = 128 };

/* A free chunk is known by an address that lies in the last word of the block before it. */
static inline bool glibc_may_be_next_chunk(uint64_t block_size, size_t offset) {
    return offset && offset % (2 * WORD) == 0 && block_size - offset <= WORD;
}

/* For a live block that is known to be glibc's, and a multiple of 16. It may be false of one that is a little smaller.
 */
static inline bool glibc_is_smaller(const void *block, size_t size) { return ((const size_t *)block)[-1] < size; }

/* A thread's heap starts at a multiple of its largest size. A block takes about this much more than its own size. */
enum { GLIBC_LARGEST_THREAD_HEAP = 64 << 20, GLIBC_HEAP_HEADER_WORDS = 4, GLIBC_CHUNK_OVERHEAD = 16 };

/* From a copy of its first words; 0 if they are not those of a heap. */
size_t glibc_thread_heap_size(const uintptr_t header[GLIBC_HEAP_HEADER_WORDS]);

struct glibc_totals {
    uint64_t used;
    uint64_t free; /* and not given back to the kernel */
};

/* Zeroes before glibc 2.33. Takes malloc's locks. */
struct glibc_totals glibc_totals(void);
/* Returns whether these are glibc's own. If so, it learns how a chunk in a thread's cache is marked. */
bool glibc_learn(void *(*allocate)(size_t), void (*release)(void *));
bool glibc_has_malloc(void);
/* Of a live block in one of its heaps, rounded up. */
size_t glibc_block_size(uintptr_t block);

struct chunk_visitor {
    void (*visit)(void *context, uintptr_t block, size_t size);
    void *context;
    struct spans holes; /* a walk takes up again after each */
};

/* These are for a process that stands still, and find nothing unless glibc_learn has returned true. Each visits the
 * live blocks of what starts at this address, and returns where that ends, or 0 if it is no such thing. `whole` is
 * cleared if a chunk makes no sense, as when a thread was stopped half-way through one, or a hole hides it. */
uintptr_t glibc_walk_main_heap(const mappings *memory, uintptr_t start, struct chunk_visitor visitor, bool *whole);
uintptr_t glibc_walk_thread_heap(const mappings *memory, uintptr_t page, struct chunk_visitor visitor, bool *whole);
uintptr_t glibc_walk_mapped_chunk(const mappings *memory, uintptr_t page, struct chunk_visitor visitor);

/* ---- Threads ---- */

/* A thread's descriptor, with its pthread_getspecific values, is smaller than this. */
enum { GLIBC_THREAD_DESCRIPTOR_SIZE = 2304 };

/* Where a thread has the thread-local data of a module, or 0. */
uintptr_t glibc_thread_local_block(const mappings *memory, uintptr_t thread, size_t module);

/* ---- The dynamic loader's locks. Its functions wait for them without limit, and their holder may be waiting for the
 * GIL that the agent has, or may not have come along into a child. Take these before the agent's own lock. ---- */

enum loader_part {
    LOADER_LIST, /* enough for dl_iterate_phdr */
    LOADER_ALL,  /* for dlopen and dlsym too */
};

/* Finds the locks. Where it cannot, the rest of these do nothing, and succeed. */
void loader_learn(void);
/* Waits a short while. After true, the loader's functions will not block, and loader_release must follow. */
bool loader_hold(enum loader_part part);
void loader_release(enum loader_part part);
/* For the child of a fork, in which a lock that the job held stays so for good. */
void loader_see_fork(void);
bool loader_is_lost(void);
/* For a snapshot's child, which is the only thread. */
void loader_break_lock(void);

#endif
