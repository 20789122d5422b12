#include "base/memory.h"

#include <stdbool.h>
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

/* These use system calls by number, since libc's wrappers are among the functions that the agent hooks. */
void *memory_try_map(size_t size) {
    long pages =
        syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1L, 0L);
    return pages == -1 ? NULL : (void *)pages;
}

void *memory_resize(void *pages, size_t old_size, size_t new_size) {
    void *moved =
        pages ? (void *)syscall(SYS_mremap, pages, old_size, new_size, MREMAP_MAYMOVE) : memory_try_map(new_size);
    if (!moved || moved == MAP_FAILED) memory_exhausted();
    if (prefers_huge_pages && new_size >= HUGE_PAGE) syscall(SYS_madvise, moved, new_size, MADV_HUGEPAGE);
    return moved;
}

void memory_unmap(void *pages, size_t size) {
    if (pages) syscall(SYS_munmap, pages, size);
}
