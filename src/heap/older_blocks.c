#include "heap/older_blocks.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "foreign/glibc/glibc.h"

enum { PAGES_AT_ONCE = 4096, SMALLEST_POOL = 4096 };

struct search {
    mappings memory;
    struct spans holes;
    size_t (*pool_at)(uintptr_t);
    heap_blocks chunks; /* all three are in order of address */
    heap_blocks pools;
    heap_blocks walked; /* where `chunks` is the whole truth */
    uintptr_t next;     /* the first address that has not been looked at */
    bool whole;
};

static void add_chunk(void *search, uintptr_t block, size_t size) {
    vec_push(&((struct search *)search)->chunks, (struct heap_block){.address = block, .size = size, .older = true});
}

static uintptr_t look_at_page(struct search *search, const struct mapping *mapping, uintptr_t page) {
    struct chunk_visitor visitor = {add_chunk, search, search->holes};
    bool starts_heap = mapping->heap && page == mapping->start && !search->walked.count;
    uintptr_t end = starts_heap ? glibc_walk_main_heap(&search->memory, page, visitor, &search->whole)
                                : glibc_walk_thread_heap(&search->memory, page, visitor, &search->whole);
    if (!end) end = glibc_walk_mapped_chunk(&search->memory, page, visitor);
    if (end) vec_push(&search->walked, (struct heap_block){.address = page, .size = end - page});
    uintptr_t next = page;
    /* A page of 64 KiB has several pools. */
    while (!end && next < page + (size_t)getpagesize()) {
        size_t pool = search->pool_at(next);
        if (pool) vec_push(&search->pools, (struct heap_block){.address = next, .size = pool});
        next += MAX(pool, (size_t)SMALLEST_POOL);
    }
    return MAX(end, next);
}

/* The list of mappings may name pages in which it was itself kept, until it grew. */
static bool is_there(uintptr_t page, bool known, unsigned char resident) {
    return (known || mincore((void *)page, 1, &resident) == 0) && (resident & 1);
}

/* A page that was never touched starts nothing, and most of a large reservation is such pages. */
static void look_at_mapping(struct search *search, const struct mapping *mapping) {
    size_t size = (size_t)getpagesize();
    unsigned char resident[PAGES_AT_ONCE];
    for (uintptr_t start; (start = roundup(MAX(search->next, mapping->start), size)) < mapping->end;) {
        uintptr_t end = MIN(start + PAGES_AT_ONCE * size, mapping->end);
        bool known = mincore((void *)start, end - start, resident) == 0;
        for (uintptr_t page = start; page < end; page += size) {
            if (page >= search->next && is_there(page, known, resident[(page - start) / size]))
                search->next = look_at_page(search, mapping, page);
        }
        search->next = MAX(search->next, end);
    }
}

/* `from` is a cursor into a sorted list, for addresses that only rise. Returns the block that reaches past the address.
 */
static const struct heap_block *first_past(const heap_blocks *list, size_t *from, uintptr_t address) {
    while (*from < list->count && list->items[*from].address + MAX(list->items[*from].size, (uint64_t)1) <= address)
        ++*from;
    return *from < list->count ? &list->items[*from] : NULL;
}

static void drop_stale(heap_blocks *known, const struct search *search) {
    size_t kept = 0;
    size_t next_range = 0;
    size_t next_chunk = 0;
    vec_each(const struct heap_block, block, known) {
        const struct heap_block *range = first_past(&search->walked, &next_range, block->address);
        const struct heap_block *chunk = first_past(&search->chunks, &next_chunk, block->address);
        bool in_doubt = range && range->address <= block->address && !block->inner &&
                        !spans_touch(search->holes, block->address - 2 * WORD, block->size + 4 * WORD);
        if (!in_doubt || (chunk && chunk->address == block->address)) known->items[kept++] = *block;
    }
    known->count = kept;
}

static void add_unknown(heap_blocks *known, const heap_blocks *found) {
    heap_blocks unknown = {0};
    size_t next = 0;
    vec_each(const struct heap_block, block, found) {
        const struct heap_block *other = first_past(known, &next, block->address);
        if (!other || other->address >= block->address + block->size) vec_push(&unknown, *block);
    }
    size_t left = known->count;
    vec_resize(known, left + unknown.count);
    for (size_t place = known->count; unknown.count;) {
        bool is_known = left && known->items[left - 1].address > vec_last(&unknown)->address;
        known->items[--place] = is_known ? known->items[--left] : vec_pop(&unknown);
    }
    vec_free(&unknown);
}

/* A hole that hides its block's header stands for that block. Returns whether there were any. */
static bool add_holes(struct heap *heap) {
    heap_blocks holes = {0};
    for (const struct span *hole = heap->holes.items; hole < heap->holes.items + heap->holes.count; hole++)
        vec_push(&holes, (struct heap_block){.address = hole->start, .size = hole->end - hole->start, .older = true});
    size_t known = heap->blocks.count;
    if (holes.count) add_unknown(&heap->blocks, &holes);
    return heap->blocks.count > known;
}

bool older_blocks_add(struct heap *heap, size_t (*pool_at)(uintptr_t page)) {
    struct search search = {.memory = heap->memory, .holes = heap->holes, .pool_at = pool_at, .whole = true};
    vec_each(const struct mapping, mapping, &search.memory) {
        if (!mapping->from_file) look_at_mapping(&search, mapping);
    }
    drop_stale(&heap->blocks, &search);
    add_unknown(&heap->blocks, &search.chunks);
    add_unknown(&heap->arenas, &search.pools);
    return !add_holes(heap) && search.whole;
}

/* A thread's heap starts at a multiple of its largest size. */
bool older_blocks_add_small(struct heap *heap, size_t limit) {
    struct search search = {.memory = heap->memory, .holes = heap->holes, .whole = true};
    struct chunk_visitor visitor = {add_chunk, &search, search.holes};
    vec_each(const struct mapping, mapping, &search.memory) {
        if (mapping->from_file) continue;
        if (mapping->heap && !search.next)
            search.next = glibc_walk_main_heap(&search.memory, mapping->start, visitor, &search.whole);
        for (uintptr_t start = roundup(MAX(mapping->start, search.next), GLIBC_LARGEST_THREAD_HEAP);
             start < mapping->end; start += GLIBC_LARGEST_THREAD_HEAP) {
            if (is_there(start, false, 0)) glibc_walk_thread_heap(&search.memory, start, visitor, &search.whole);
        }
    }
    size_t kept = 0;
    vec_each(const struct heap_block, chunk, &search.chunks) {
        if (chunk->size < limit + GLIBC_CHUNK_OVERHEAD * 2) search.chunks.items[kept++] = *chunk;
    }
    search.chunks.count = kept;
    add_unknown(&heap->blocks, &search.chunks);
    return search.whole;
}
