#include "agent/alloc/tracking.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "agent/alloc/mapped_blocks.h"
#include "agent/ledger/sites.h"

/* How far below an address its mapping may start. */
static size_t largest;

static size_t whole_pages(size_t size) { return roundup(size, (size_t)getpagesize()); }

/* Only shared memory has seals. A mapping that cannot write to it is that of a file like any other. */
static bool maps_file(int protection, int flags, int descriptor) {
    struct stat status;
    int saved_errno = errno;
    bool is_memory = (flags & MAP_SHARED) && (protection & PROT_WRITE) && fcntl(descriptor, F_GET_SEALS) >= 0;
    bool is_file = !is_memory && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    errno = saved_errno;
    return is_file;
}

/* mimalloc and jemalloc ask for their arenas with MAP_NORESERVE, long before they use them. */
uint8_t mapped_blocks_resource(int protection, int flags, int descriptor) {
    if (!(flags & MAP_ANONYMOUS)) return maps_file(protection, flags, descriptor) ? RESOURCE_MAPPINGS : RESOURCE_NONE;
    return (flags & MAP_NORESERVE) && !(flags & MAP_SHARED) ? RESOURCE_RESERVED : RESOURCE_NONE;
}

void mapped_blocks_add(void *start, size_t size, uint8_t resource) {
    size = whole_pages(size);
    if (size > RELAXED_GET(largest)) RELAXED_SET(largest, size);
    struct live_block entry = tracking_observe(start, size, SPACE_HOST);
    if (resource) entry.site = sites_of_resource(entry.site, resource);
    mapped_blocks_restore((struct mapped_piece){(uintptr_t)start, entry});
}

enum { MOST_RESERVATIONS = 1024 };

/* The latest, with atomic fields. */
static struct reservation {
    uintptr_t start;
    size_t size;
    uintptr_t maker;
} reservations[MOST_RESERVATIONS];
static size_t reservation_count;

void mapped_blocks_see_reservation(void *start, size_t size, const void *caller) {
    struct reservation *slot =
        &reservations[__atomic_fetch_add(&reservation_count, 1, __ATOMIC_RELAXED) % MOST_RESERVATIONS];
    RELAXED_SET(slot->start, (uintptr_t)start);
    RELAXED_SET(slot->size, size);
    RELAXED_SET(slot->maker, (uintptr_t)caller);
}

uintptr_t mapped_blocks_maker(uintptr_t address) {
    size_t count = RELAXED_GET(reservation_count);
    for (size_t age = 1; age <= MIN(count, (size_t)MOST_RESERVATIONS); age++) {
        const struct reservation *slot = &reservations[(count - age) % MOST_RESERVATIONS];
        if (address - RELAXED_GET(slot->start) < RELAXED_GET(slot->size)) return RELAXED_GET(slot->maker);
    }
    return 0;
}

void mapped_blocks_restore(struct mapped_piece piece) {
    if (!piece.entry.site || !piece.entry.size) return;
    ledger_enter((void *)piece.start, piece.entry);
    shadow_tag(piece.start, TAG_MAPPING);
}

static struct mapped_piece piece_of(struct live_block whole, uintptr_t start, uintptr_t end) {
    return (struct mapped_piece){start, {end > start ? end - start : 0, whole.site, whole.born}};
}

/* What is left on either side keeps its site and its date. */
static struct mapped_piece cut(struct large_block block, uintptr_t start, uintptr_t end) {
    uintptr_t block_end = block.address + block.size;
    if (!(block.tags & TAG_MAPPING) || block_end <= start) return (struct mapped_piece){0};
    if (start <= block.address && block_end <= end)
        return (struct mapped_piece){block.address, ledger_freed((void *)block.address)};
    struct live_block whole = shadow_take(block.address);
    if (whole.site) ledger_adjust(whole.site, -(int64_t)whole.size);
    mapped_blocks_restore(piece_of(whole, block.address, start));
    mapped_blocks_restore(piece_of(whole, end, block_end));
    return piece_of(whole, MAX(start, block.address), MIN(end, block_end));
}

struct mapped_piece mapped_blocks_remove(void *pages, size_t size) {
    uintptr_t start = (uintptr_t)pages;
    uintptr_t end = start + whole_pages(size);
    if (start % (uintptr_t)getpagesize() || end <= start) return (struct mapped_piece){0};
    struct mapped_piece first = {0};
    uint64_t own_size = shadow_get(start).size;
    /* A region of stanch.h leaves only the header of its mapping entered, with no tag. */
    if (own_size && own_size <= end - start) first = (struct mapped_piece){start, ledger_freed(pages)};
    if (!own_size) first = cut(shadow_last_large(start - MIN(start, RELAXED_GET(largest)), start), start, end);
    for (struct large_block next = {.address = start, .size = first.start == start ? first.entry.size : 0};
         (next = shadow_first_large(next.address + next.size, end)).size;) {
        struct mapped_piece piece = cut(next, start, end);
        if (!first.entry.site) first = piece;
    }
    return first;
}
