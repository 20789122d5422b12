#include "agent/alloc/tracking.h"

#include <sys/param.h>

#include "agent/alloc/mapped_blocks.h"

/* How far below an address its mapping may start. */
static size_t largest;

static size_t whole_pages(size_t size) { return roundup(size, (size_t)getpagesize()); }

void mapped_blocks_add(void *start, size_t size) {
    size = whole_pages(size);
    if (size > RELAXED_GET(largest)) RELAXED_SET(largest, size);
    tracking_enter(start, size, false);
    shadow_tag((uintptr_t)start, TAG_MAPPING);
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
