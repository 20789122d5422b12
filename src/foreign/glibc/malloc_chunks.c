/* A chunk is the size of the chunk before it, its own size with three flags, and then the block. */
#include "foreign/glibc/glibc.h"

#include <dlfcn.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/elf.h"

enum { PREVIOUS_IN_USE = 1, IS_MAPPED = 2, FLAGS = 7, HEADER = 2 * WORD, SMALLEST_CHUNK = 4 * WORD };
enum { LARGEST_ARENA_STATE = 4096, LARGEST_HEAP_HEADER = 64, SMALLEST_MAPPED = 64 << 10, SCRAMBLE_SHIFT = 12 };

static bool is_glibcs;
static uintptr_t cached_mark;

struct glibc_totals glibc_totals(void) {
    struct summary {
        size_t arena, free_chunks, fast_chunks, mappings, mapped, unused, fast_bytes, used, free_bytes, top;
    };
    static struct summary (*summarise)(void);
    static bool looked;
    if (!looked) *(void **)&summarise = dlsym(RTLD_DEFAULT, "mallinfo2");
    looked = true;
    struct summary summary = summarise ? summarise() : (struct summary){0};
    return (struct glibc_totals){summary.used + summary.mapped, summary.free_bytes};
}

/* The cache of a size has room for a block once one has been taken from it. */
bool glibc_learn(void *(*allocate)(size_t), void (*release)(void *)) {
    struct dl_phdr_info library;
    is_glibcs = elf_library_at((uintptr_t)allocate, &library) && strstr(library.dlpi_name, "/libc.so");
    uintptr_t *block = is_glibcs ? allocate(1000) : NULL;
    if (!block) return is_glibcs;
    void *guard = allocate(1000);
    block[1] = 0;
    release(block);
    cached_mark = word_at((uintptr_t)&block[1]);
    release(guard);
    return true;
}

bool glibc_has_malloc(void) { return is_glibcs; }

static size_t size_of(uintptr_t chunk) { return word_at(chunk + WORD) & ~(uintptr_t)FLAGS; }

size_t glibc_block_size(uintptr_t block) { return size_of(block - HEADER) - WORD; }

/* 0 if what lies here is no chunk of a heap that ends at `end`. */
static size_t plausible_size(const mappings *memory, uintptr_t chunk, uintptr_t end) {
    size_t size = mappings_cover(memory, chunk, SMALLEST_CHUNK) ? size_of(chunk) : 0;
    return size >= SMALLEST_CHUNK && size % HEADER == 0 && size <= end - chunk ? size : 0;
}

/* Data may look like one chunk, but hardly like a row of them, or like one that ends just where the heap does. */
static bool starts_row(const mappings *memory, struct spans holes, uintptr_t chunk, uintptr_t end) {
    enum { CONVINCING_ROW = 8 };
    for (int length = 0; length < CONVINCING_ROW; length++) {
        size_t size = plausible_size(memory, chunk, end);
        if (!size || (word_at(chunk + WORD) & IS_MAPPED)) return false;
        chunk += size;
        if (end - chunk < 2 * SMALLEST_CHUNK || spans_touch(holes, chunk, HEADER)) return true;
    }
    return true;
}

/* 0 unless it is a hole that hides this chunk. */
static uintptr_t first_after_hole(const mappings *memory, struct spans holes, uintptr_t chunk, uintptr_t end) {
    if (!spans_touch(holes, chunk, HEADER)) return 0;
    for (; chunk < end && !starts_row(memory, holes, chunk, end); chunk += HEADER) {
        if (spans_touch(holes, chunk, HEADER)) chunk = spans_from(holes, chunk)->end - HEADER;
    }
    return chunk;
}

/* A hole is made for one block, and hides the header of the next in its last page. */
static void visit_hidden(struct chunk_visitor visitor, uintptr_t chunk, uintptr_t end) {
    uintptr_t last_page = MIN(spans_from(visitor.holes, chunk)->end, end) - (uintptr_t)getpagesize();
    uintptr_t start = chunk + HEADER;
    if (last_page > start) visitor.visit(visitor.context, start, last_page - start);
    start = MAX(start, last_page);
    if (end > start) visitor.visit(visitor.context, start, end - start);
}

/* A chunk in a fast bin keeps its neighbour's flag. From glibc 2.32 to 2.42, its first word is the next in that bin or
 * none, scrambled with its own page's number, which a live block has no reason to hold. */
static bool is_in_fast_bin(const mappings *memory, uintptr_t chunk, size_t size) {
    uintptr_t next = word_at(chunk + HEADER) ^ (chunk + HEADER) >> SCRAMBLE_SHIFT;
    return size <= GLIBC_LARGEST_FAST_CHUNK &&
           (!next || (next % HEADER == 0 && mappings_cover(memory, next, HEADER) && size_of(next) == size));
}

/* The last chunk is the free rest, or one of the fences that close a full heap. */
static uintptr_t walk_chunks(const mappings *memory, uintptr_t chunk, uintptr_t end, struct chunk_visitor visitor,
                             bool *whole) {
    while (chunk + 2 * SMALLEST_CHUNK <= end) {
        size_t size = plausible_size(memory, chunk, end);
        if (size && end - chunk - size < HEADER) break;
        if (!size || !mappings_cover(memory, chunk + size, HEADER)) {
            *whole = false;
            uintptr_t next = first_after_hole(memory, visitor.holes, chunk, end);
            if (!next) return chunk;
            visit_hidden(visitor, chunk, next);
            chunk = next;
            continue;
        }
        bool cached = cached_mark && word_at(chunk + HEADER + WORD) == cached_mark;
        bool in_use =
            (word_at(chunk + size + WORD) & PREVIOUS_IN_USE) || spans_touch(visitor.holes, chunk + size, HEADER);
        if (in_use && !cached && !is_in_fast_bin(memory, chunk, size))
            visitor.visit(visitor.context, chunk + HEADER, size - WORD);
        chunk += size;
    }
    return end;
}

uintptr_t glibc_walk_main_heap(const mappings *memory, uintptr_t start, struct chunk_visitor visitor, bool *whole) {
    return is_glibcs ? walk_chunks(memory, start, (uintptr_t)sbrk(0), visitor, whole) : 0;
}

/* Its header is its arena, the heap before it, its size, and the size that may be written. */
size_t glibc_thread_heap_size(const uintptr_t header[GLIBC_HEAP_HEADER_WORDS]) {
    size_t arena_offset = header[0] % GLIBC_LARGEST_THREAD_HEAP;
    size_t size = header[2];
    return arena_offset && arena_offset <= LARGEST_HEAP_HEADER && size <= MIN(header[3], GLIBC_LARGEST_THREAD_HEAP)
               ? size
               : 0;
}

/* The first heap of an arena begins with the arena's state, whose size differs by release. Its last bin is never used,
 * and so points to itself. Only a few counters lie between that and the first chunk. Returns 0 if there is none. */
static uintptr_t first_after_state(const mappings *memory, struct spans holes, uintptr_t arena, uintptr_t end) {
    uintptr_t limit = arena + LARGEST_ARENA_STATE - LARGEST_HEAP_HEADER - SMALLEST_CHUNK;
    uintptr_t bins_end = 0;
    for (uintptr_t bin = arena; bin < limit; bin += WORD) {
        if (word_at(bin + HEADER) == bin && word_at(bin + HEADER + WORD) == bin) bins_end = bin + SMALLEST_CHUNK;
    }
    for (uintptr_t chunk = roundup(bins_end, HEADER); bins_end && chunk < limit; chunk += HEADER) {
        if ((word_at(chunk + WORD) & PREVIOUS_IN_USE) && starts_row(memory, holes, chunk, end)) return chunk;
    }
    return 0;
}

uintptr_t glibc_walk_thread_heap(const mappings *memory, uintptr_t page, struct chunk_visitor visitor, bool *whole) {
    size_t size = is_glibcs && page % GLIBC_LARGEST_THREAD_HEAP == 0 ? glibc_thread_heap_size((uintptr_t *)page) : 0;
    if (size < LARGEST_ARENA_STATE || !mappings_cover(memory, page, LARGEST_ARENA_STATE)) return 0;
    uintptr_t arena = word_at(page);
    size_t header = arena % GLIBC_LARGEST_THREAD_HEAP;
    uintptr_t first =
        arena - page == header ? first_after_state(memory, visitor.holes, arena, page + size) : page + header;
    if (first) return walk_chunks(memory, first, page + size, visitor, whole);
    *whole = false;
    return 0;
}

/* An aligned block has a second header further in, which says how far. From glibc 2.43 a chunk's size leaves out a
 * header's worth at the end of its mapping. */
uintptr_t glibc_walk_mapped_chunk(const mappings *memory, uintptr_t page, struct chunk_visitor visitor) {
    size_t size = word_at(page + WORD) - IS_MAPPED;
    size_t page_size = (size_t)getpagesize();
    size_t mapped = roundup(size, page_size);
    if (!is_glibcs || word_at(page) || (mapped != size && mapped != size + HEADER) || mapped < SMALLEST_MAPPED ||
        !mappings_cover(memory, page, mapped))
        return 0;
    size_t lead = MIN(page_size + SMALLEST_CHUNK, size - HEADER);
    while (lead && (word_at(page + lead) != lead || word_at(page + lead + WORD) != ((size - lead) | IS_MAPPED)))
        lead -= HEADER;
    visitor.visit(visitor.context, page + lead + HEADER, size - lead - HEADER);
    return page + mapped;
}
