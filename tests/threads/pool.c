#include "pool.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SMALLEST_BITS = 5, CLASSES = 18, REGION_BITS = 28, MOST_SLOTS = 1 << 16 };

static char *regions;
static bool taken[CLASSES][MOST_SLOTS];
/* The slot that was freed last is tried first, so that blocks pass from thread to thread. */
static size_t hints[CLASSES];

static size_t size_of_class(size_t class) { return (size_t)1 << (SMALLEST_BITS + class); }

static size_t class_of(const void *block) { return (size_t)((const char *)block - regions) >> REGION_BITS; }

static void *pool_malloc(size_t size) {
    size_t class = 0;
    while (class < CLASSES && size_of_class(class) < size) class += 1;
    if (class == CLASSES) return NULL;
    size_t slots = ((size_t)1 << REGION_BITS) / size_of_class(class);
    if (slots > MOST_SLOTS) slots = MOST_SLOTS;
    for (size_t first = __atomic_load_n(&hints[class], __ATOMIC_RELAXED), i = 0; i < slots; i++) {
        size_t slot = (first + i) % slots;
        bool *flag = &taken[class][slot];
        if (__atomic_load_n(flag, __ATOMIC_RELAXED) || __atomic_exchange_n(flag, true, __ATOMIC_ACQUIRE)) continue;
        __atomic_store_n(&hints[class], slot + 1, __ATOMIC_RELAXED);
        return regions + (class << REGION_BITS) + slot * size_of_class(class);
    }
    abort();
}

static void pool_free(void *block) {
    if (!block) return;
    size_t class = class_of(block);
    size_t slot = (size_t)((char *)block - regions) % ((size_t)1 << REGION_BITS) / size_of_class(class);
    __atomic_store_n(&taken[class][slot], false, __ATOMIC_RELEASE);
    __atomic_store_n(&hints[class], slot, __ATOMIC_RELAXED);
}

static void *pool_calloc(size_t count, size_t size) {
    void *block = pool_malloc(count * size);
    return block ? memset(block, 0, count * size) : NULL;
}

static void *pool_realloc(void *block, size_t size) {
    size_t old_size = block ? size_of_class(class_of(block)) : 0;
    if (block && size <= old_size) return block;
    void *moved = pool_malloc(size);
    if (moved && block) memcpy(moved, block, old_size);
    if (moved) pool_free(block);
    return moved;
}

/* A block is aligned to its size, up to a page. */
static void *pool_memalign(size_t alignment, size_t size) { return pool_malloc(size > alignment ? size : alignment); }

static int pool_posix_memalign(void **out, size_t alignment, size_t size) {
    *out = pool_memalign(alignment, size);
    return *out == NULL;
}

struct allocator pool_start(void) {
    regions = mmap(NULL, (size_t)CLASSES << REGION_BITS, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (regions == MAP_FAILED) abort();
    return (struct allocator){pool_malloc,   pool_calloc,   pool_realloc, pool_free, pool_posix_memalign,
                              pool_memalign, pool_memalign, mmap,         munmap,    mremap,
                              NULL};
}
