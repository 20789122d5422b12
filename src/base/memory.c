#include "base/memory.h"

#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void (*exhaustion_handler)(void);
static bool prefers_huge_pages;

void memory_prefer_huge_pages(void) { prefers_huge_pages = true; }

void memory_on_exhaustion(void (*handler)(void)) { exhaustion_handler = handler; }

_Noreturn void memory_exhausted(void) {
    if (exhaustion_handler) exhaustion_handler();
    _exit(125);
}

/* Few are so large, and the others come to little. */
enum { SMALLEST_LISTED = 64 * 1024, MOST_LISTED = 256 };

static struct listed {
    void *pages; /* both are atomic */
    size_t size;
} listed[MOST_LISTED];

void memory_each(void (*visit)(void *context, uintptr_t start, size_t size), void *context) {
    for (const struct listed *entry = listed; entry < listed + MOST_LISTED; entry++) {
        void *pages = __atomic_load_n(&entry->pages, __ATOMIC_RELAXED);
        if (pages) visit(context, (uintptr_t)pages, __atomic_load_n(&entry->size, __ATOMIC_RELAXED));
    }
}

#if MEMORY_IS_GUARDED
#include <sanitizer/asan_interface.h>
#include <stdlib.h>

/* Blocks are powers of two with their spare end poisoned, so that to grow by one item is cheap. */
static size_t capacity_for(size_t size) { return (size_t)2 << (63 - __builtin_clzll(size | 8)); }

void *memory_try_map(size_t size) {
    char *block = calloc(1, capacity_for(size));
    if (block) ASAN_POISON_MEMORY_REGION(block + size, capacity_for(size) - size);
    return block;
}

void *memory_resize(void *pages, size_t old_size, size_t new_size) {
    if (pages && new_size >= old_size && capacity_for(new_size) == capacity_for(old_size)) {
        ASAN_UNPOISON_MEMORY_REGION((char *)pages + old_size, new_size - old_size);
        return pages;
    }
    void *moved = memory_try_map(new_size);
    if (!moved) memory_exhausted();
    if (pages) memcpy(moved, pages, old_size < new_size ? old_size : new_size);
    free(pages);
    return moved;
}

void memory_unmap(void *pages, size_t size) {
    (void)size;
    free(pages);
}

void memory_release(void *pages, size_t size) { memory_unmap(pages, size); }
#else
/* Most vectors last a moment and fit in a page, and to map and unmap one costs far more than to clear it. */
enum { SPARE_BYTES = 4096, MOST_SPARES = 32 };
static void *spares[MOST_SPARES];

static void *take_spare(size_t size) {
    for (size_t i = 0; i < MOST_SPARES && size <= SPARE_BYTES; i++) {
        void *page = __atomic_load_n(&spares[i], __ATOMIC_RELAXED);
        if (!page || !(page = __atomic_exchange_n(&spares[i], NULL, __ATOMIC_ACQUIRE))) continue;
        /* For more at once glibc uses a string instruction, which a profile counts by the byte. */
        for (size_t start = 0; start < SPARE_BYTES; start += KIB) explicit_bzero((char *)page + start, KIB);
        return page;
    }
    return memory_try_map(size);
}

void memory_release(void *pages, size_t size) {
    for (size_t i = 0; i < MOST_SPARES && pages && size - 1 < SPARE_BYTES; i++) {
        if (!__atomic_load_n(&spares[i], __ATOMIC_RELAXED) &&
            __atomic_compare_exchange_n(&spares[i], &(void *){NULL}, pages, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
            return;
    }
    memory_unmap(pages, size);
}

/* From NULL it adds an entry, and to NULL it takes one away. */
static void relist(void *from, void *to, size_t size) {
    for (struct listed *entry = listed; entry < listed + MOST_LISTED && size >= SMALLEST_LISTED; entry++) {
        void *present = __atomic_load_n(&entry->pages, __ATOMIC_RELAXED);
        if (present != from ||
            !__atomic_compare_exchange_n(&entry->pages, &present, to, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            continue;
        if (to) __atomic_store_n(&entry->size, size, __ATOMIC_RELAXED);
        return;
    }
}

/* These use system calls by number, since libc's wrappers are among the functions that the agent hooks. */
void *memory_try_map(size_t size) {
    long pages =
        syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1L, 0L);
    return pages == -1 ? NULL : (void *)pages;
}

void *memory_resize(void *pages, size_t old_size, size_t new_size) {
    if (pages) relist(pages, NULL, old_size);
    void *moved = pages ? (void *)syscall(SYS_mremap, pages, old_size, new_size, MREMAP_MAYMOVE) : take_spare(new_size);
    if (!moved || moved == MAP_FAILED) memory_exhausted();
    if (prefers_huge_pages && new_size >= HUGE_PAGE) syscall(SYS_madvise, moved, new_size, MADV_HUGEPAGE);
    relist(NULL, moved, new_size);
    return moved;
}

void memory_unmap(void *pages, size_t size) {
    if (!pages) return;
    relist(pages, NULL, size);
    syscall(SYS_munmap, pages, size);
}
#endif
