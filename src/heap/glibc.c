/* A chunk is the size of the chunk before it, its own size with three flags, and then the block. */
#include "heap/glibc.h"

#include <dlfcn.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/elf.h"

enum { PREVIOUS_IN_USE = 1, IS_MAPPED = 2, FLAGS = 7, HEADER = 2 * WORD, SMALLEST_CHUNK = 4 * WORD };
/* A thread's heap starts at a multiple of its largest size, and the first of an arena has the arena's state in it. */
enum { LARGEST_THREAD_HEAP = 64 << 20, ARENA_STATE_SIZE = 2200, LARGEST_HEAP_HEADER = 64, SMALLEST_MAPPED = 64 << 10 };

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

static size_t size_of(uintptr_t chunk) { return word_at(chunk + WORD) & ~(uintptr_t)FLAGS; }

/* The last chunk is the free rest, or one of the fences that close a full heap. */
static uintptr_t walk_chunks(const mappings *memory, uintptr_t chunk, uintptr_t end, struct chunk_visitor visitor,
                             bool *whole) {
    while (chunk + 2 * SMALLEST_CHUNK <= end) {
        size_t size = mappings_cover(memory, chunk, SMALLEST_CHUNK) ? size_of(chunk) : 0;
        if (size >= SMALLEST_CHUNK && size <= end - chunk && end - chunk - size < HEADER) break;
        if (size < SMALLEST_CHUNK || size % HEADER || size > end - chunk ||
            !mappings_cover(memory, chunk + size, HEADER)) {
            *whole = false;
            return chunk;
        }
        bool cached = cached_mark && word_at(chunk + HEADER + WORD) == cached_mark;
        if ((word_at(chunk + size + WORD) & PREVIOUS_IN_USE) && !cached)
            visitor.visit(visitor.context, chunk + HEADER, size - WORD);
        chunk += size;
    }
    return end;
}

uintptr_t glibc_walk_main_heap(const mappings *memory, uintptr_t start, struct chunk_visitor visitor, bool *whole) {
    return is_glibcs ? walk_chunks(memory, start, (uintptr_t)sbrk(0), visitor, whole) : 0;
}

/* Its header is its arena, the heap before it, its size, and the size that may be written. */
uintptr_t glibc_walk_thread_heap(const mappings *memory, uintptr_t page, struct chunk_visitor visitor, bool *whole) {
    if (!is_glibcs || page % LARGEST_THREAD_HEAP) return 0;
    uintptr_t arena = word_at(page);
    size_t header = arena % LARGEST_THREAD_HEAP;
    size_t size = word_at(page + 2 * WORD);
    if (!header || header > LARGEST_HEAP_HEADER || !size || size > word_at(page + 3 * WORD) ||
        size > LARGEST_THREAD_HEAP)
        return 0;
    uintptr_t first = arena - page == header ? arena + ARENA_STATE_SIZE : page + header;
    return walk_chunks(memory, roundup(first, HEADER), page + size, visitor, whole);
}

/* An aligned block has a second header further in, which says how far. */
uintptr_t glibc_walk_mapped_chunk(const mappings *memory, uintptr_t page, struct chunk_visitor visitor) {
    size_t size = word_at(page + WORD) - IS_MAPPED;
    size_t page_size = (size_t)getpagesize();
    if (!is_glibcs || word_at(page) || size % page_size || size < SMALLEST_MAPPED ||
        !mappings_cover(memory, page, size))
        return 0;
    size_t lead = page_size + SMALLEST_CHUNK;
    while (lead && (word_at(page + lead) != lead || word_at(page + lead + WORD) != ((size - lead) | IS_MAPPED)))
        lead -= HEADER;
    visitor.visit(visitor.context, page + lead + HEADER, size - lead - HEADER);
    return page + size;
}
