/* What is known of glibc's malloc. */
#ifndef STANCH_FOREIGN_GLIBC_GLIBC_H
#define STANCH_FOREIGN_GLIBC_GLIBC_H

#include "base/mappings.h"

struct glibc_totals {
    uint64_t used;
    uint64_t free; /* and not given back to the kernel */
};

/* Zeroes before glibc 2.33. Takes malloc's locks. */
struct glibc_totals glibc_totals(void);
/* Returns whether these are glibc's own. If so, it learns how a chunk in a thread's cache is marked. */
bool glibc_learn(void *(*allocate)(size_t), void (*release)(void *));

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

#endif
