#include "agent/core/stable_table.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"

enum { PIECE = 64 * 1024 };

/* It lies a piece before its table. */
struct header {
    size_t ready;
};

static void map_at(char *start, size_t size) {
    long pages =
        syscall(SYS_mmap, start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1L, 0L);
    if (pages == (long)start) return;
    if (pages != -1) memory_unmap((void *)pages, size);
    memory_exhausted();
}

/* The kernel hands out addresses near the libraries', and a job under a limit never gets half-way down from there. */
static char *set_aside(size_t size) {
    static uintptr_t next;
    if (!next) next = (uintptr_t)&next / 2 / PIECE * PIECE;
    next += size;
    return (char *)(next - size);
}

void *stable_table_make(size_t most_bytes) {
    struct rlimit limit;
    bool limited = getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    size_t size = PIECE + roundup(most_bytes, (size_t)PIECE);
    char *start = limited ? set_aside(size) : memory_resize(NULL, 0, size);
    if (limited) map_at(start, 2 * (size_t)PIECE);
    ((struct header *)start)->ready = limited ? PIECE : size - PIECE;
    return start + PIECE;
}

void stable_table_extend(void *table, size_t bytes) {
    struct header *header = (struct header *)((char *)table - PIECE);
    if (bytes <= header->ready) return;
    map_at((char *)table + header->ready, roundup(bytes, (size_t)PIECE) - header->ready);
    header->ready = roundup(bytes, (size_t)PIECE);
}
