/* Makes a seeded sequence of calls to the allocator, and prints what a correct program can see of each: whether it
 * failed, errno, alignment, and a digest of the bytes whose values the contract fixes. It prints no address.
 *
 * It marks steps and frees all in each, so whatever the ledger gets wrong shows as a leak. */
#include <errno.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "stanch.h"

enum { SLOTS = 32, STEPS = 40, CALLS = 600, PAGES = 96, UNTOUCHED_ERRNO = EDOM };

static unsigned seed;
static size_t page;

static struct block {
    unsigned char *start;
    size_t usable;
    unsigned char pattern;
} blocks[SLOTS];

static size_t pick(size_t limit) { return (size_t)rand_r(&seed) % limit; }

static size_t pick_size(void) {
    static const size_t limits[] = {1, 32, 200, 1100, 5000, 300000};
    return pick(40) ? pick(limits[pick(6)]) : SIZE_MAX / (1 + pick(3));
}

static size_t count_other(const unsigned char *bytes, size_t size, unsigned char expected) {
    size_t others = 0;
    for (size_t i = 0; i < size; i++) others += bytes[i] != expected;
    return others;
}

static void keep(struct block *block, void *start, size_t size, size_t alignment) {
    printf(" %zu: %s, errno %d", size, start ? "made" : "null", errno);
    *block = (struct block){start, start ? malloc_usable_size(start) : 0, (unsigned char)(1 + pick(255))};
    if (!start) return;
    printf(", misaligned %d, short %d", size && (uintptr_t)start % alignment != 0, block->usable < size);
    memset(start, block->pattern, block->usable);
}

static void release(struct block *block) {
    printf("free: %zu damaged", count_other(block->start, block->usable, block->pattern));
    errno = UNTOUCHED_ERRNO;
    free(block->start);
    printf(", errno %d", errno);
    *block = (struct block){0};
}

static void resize(struct block *block) {
    size_t size = pick_size();
    errno = UNTOUCHED_ERRNO;
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): a size of zero is among the cases */
    unsigned char *moved = realloc(block->start, size);
    if (!moved && size) {
        printf("realloc %zu: refused, errno %d", size, errno);
        return;
    }
    int error = errno;
    size_t kept = size < block->usable ? size : block->usable;
    printf("realloc with %zu damaged", moved ? count_other(moved, kept, block->pattern) : 0);
    errno = error;
    keep(block, moved, size, 8);
}

static void allocate_aligned(struct block *block, size_t size) {
    size_t alignment = (size_t)8 << pick(11);
    size_t form = pick(4);
    void *start = block;
    printf("aligned form %zu", form);
    errno = UNTOUCHED_ERRNO;
    if (form == 0) start = aligned_alloc(alignment, size);
    if (form == 1) start = memalign(alignment, size);
    if (form >= 2) {
        int result = posix_memalign(&start, form == 2 ? alignment : alignment + 4, size);
        int error = errno;
        printf(", result %d, wrote %d", result, start != block);
        if (result) start = NULL;
        errno = error;
    }
    keep(block, start, size, alignment);
}

static void allocate(struct block *block) {
    size_t size = pick_size();
    size_t form = pick(4);
    size_t count = 1 + pick(3);
    if (form == 3) return allocate_aligned(block, size);
    errno = UNTOUCHED_ERRNO;
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): likewise */
    unsigned char *start = form == 0 ? malloc(size) : form == 1 ? realloc(NULL, size) : calloc(count, size);
    int error = errno;
    printf("form %zu, %zu not zero", form, form == 2 && start ? count_other(start, count * size, 0) : 0);
    errno = error;
    keep(block, start, size, 8);
}

/* Each page of the area has its pattern, or 0 while it cannot be read. No call leaves a gap for another to take. */
static struct {
    unsigned char *start;
    unsigned char patterns[PAGES];
} area;

static bool map_fixed(size_t first, size_t count, int protection) {
    unsigned char *start = area.start + first * page;
    memset(area.patterns + first, 0, count);
    return mmap(start, count * page - pick(page), protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == start;
}

static void fill(size_t first, size_t count) {
    printf(", %zu not zero", count_other(area.start + first * page, count * page, 0));
    memset(area.patterns + first, (int)(1 + pick(255)), count);
    memset(area.start + first * page, area.patterns[first], count * page);
}

/* Moves a new mapping, or a part of one, over pages of the area. */
static bool move_in(size_t first, size_t count) {
    size_t extra = pick(3);
    char *other = mmap(NULL, (count + extra) * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *target = area.start + first * page;
    bool moved =
        mremap(other + extra * page, count * page, count * page, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target;
    return moved && (!extra || munmap(other, extra * page) == 0);
}

static void change_area(void) {
    size_t first = pick(PAGES);
    size_t count = 1 + pick(PAGES - first);
    size_t form = pick(7);
    unsigned char *start = area.start + first * page;
    errno = UNTOUCHED_ERRNO;
    bool done = form == 0   ? map_fixed(first, count, PROT_READ | PROT_WRITE)
                : form == 1 ? move_in(first, count)
                : form == 2 ? map_fixed(first, count, PROT_NONE)
                : form == 3 ? munmap(start, count * page - pick(page)) == 0 && map_fixed(first, count, PROT_NONE)
                : form == 4 ? munmap(start + 1, page) == 0
                : form == 5 ? munmap(start, 0) == 0
                            : mremap(start, page, SIZE_MAX / 2, 0) != MAP_FAILED;
    printf("pages form %zu: %d, errno %d", form, done, errno);
    if (form <= 1) fill(first, count);
    size_t damaged = 0;
    for (size_t i = 0; i < PAGES; i++)
        damaged += area.patterns[i] && area.start[i * page + pick(page)] != area.patterns[i];
    printf(", %zu damaged", damaged);
}

static void run_step(unsigned char *start) {
    area.start = start;
    map_fixed(0, PAGES, PROT_NONE);
    for (int call = 0; call < CALLS; call++) {
        struct block *block = &blocks[pick(SLOTS)];
        void (*act)(struct block *) = !block->start ? allocate : pick(2) ? resize : release;
        if (call % 10) act(block);
        if (call % 10 == 0) change_area();
        printf("\n");
    }
    for (struct block *block = blocks; block < blocks + SLOTS; block++) release(block);
    printf(", unmapped %d\n", munmap(area.start, PAGES * page));
    map_fixed(0, PAGES, PROT_NONE);
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    seed = (unsigned)strtoul(argv[1], NULL, 10);
    page = (size_t)getpagesize();
    unsigned char *all = mmap(NULL, page * PAGES * STEPS, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t step = 0; step < STEPS; step++) {
        run_step(all + step * PAGES * page);
        stanch_step();
    }
    return 0;
}
