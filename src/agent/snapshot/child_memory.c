#include "agent/core/recording.h"

#include <link.h>
#include <locale.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "agent/ledger/shadow.h"
#include "agent/ledger/tensor_tags.h"
#include "agent/snapshot/child_memory.h"
#include "agent/snapshot/withheld_data.h"

enum { MOST_HOLES = 4096, MOST_DROPPED = 32768, WORDS_TASTED = 64 };
/* Every record of an array with objects has a pointer, and no likely record is longer than this. */
enum { LONGEST_RECORD = 1 << 20 };

/* Zeroes take the place, so that none of the child's own tables can. */
static void blank(uintptr_t start, uintptr_t end, int protection) {
    long flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    if (syscall(SYS_mmap, start, end - start, (long)protection, flags, -1L, 0L) == -1) {
        syscall(SYS_munmap, start, end - start);
        memory_exhausted();
    }
}

struct comparison {
    uintptr_t done;
    struct spans holes;
};

static void note_hole(struct spans *holes, struct span hole) {
    if (holes->count < MOST_HOLES) holes->items[holes->count++] = hole;
}

/* Whatever the job had between this mapping and the one before is marked MADV_DONTFORK. */
static bool plug_holes_before(void *argument, const struct mapping *mapping) {
    struct comparison *comparison = argument;
    while (comparison->done < mapping->start) {
        const struct span *had = spans_from(withheld_data_job_spans(), comparison->done);
        if (!had || had->start >= mapping->start) break;
        struct span hole = {MAX(had->start, comparison->done), MIN(had->end, mapping->start), had->is_anonymous};
        blank(hole.start, hole.end, PROT_READ);
        if (hole.is_anonymous) note_hole(&comparison->holes, hole);
        comparison->done = hole.end;
    }
    comparison->done = MAX(comparison->done, mapping->end);
    return true;
}

static struct span whole_pages(uintptr_t address, uint64_t size) {
    size_t page = (size_t)getpagesize();
    return (struct span){.start = roundup(address + 1, page), .end = (address + size) / page * page};
}

/* A file has none of ours. */
static bool may_hold_pointers(uintptr_t start, uintptr_t end, size_t stride) {
    struct spans of_job = withheld_data_job_spans();
    const struct span *home = spans_from(of_job, start);
    if (!home || home->start > start || home->end < end) return true;
    for (uintptr_t at = start; home->is_anonymous && at < end; at += stride) {
        uintptr_t word = word_at(at);
        if (word % WORD == 0 && word > MIB && word >> 48 == 0 && spans_touch(of_job, word, 1)) return true;
    }
    return false;
}

static void drop_if_data(void *dropped, uintptr_t address, struct live_block block) {
    /* Each leaves one more mapping, and the kernel limits their number. */
    if (block.size < SMALLEST_DATA_BLOCK || block.site < SITE_FIRST_STACK || *(size_t *)dropped == MOST_DROPPED) return;
    struct span data = whole_pages(address, block.size);
    if (timeline_space(&agent.timeline, block.site) != SPACE_HOST || data.start >= data.end) return;
    size_t size = data.end - data.start;
    if (may_hold_pointers(data.start, data.end, roundup(size / WORDS_TASTED, WORD) + WORD) ||
        syscall(SYS_munmap, data.start, size) != 0)
        return;
    ++*(size_t *)dropped;
    block.born |= CHILD_MEMORY_DROPPED;
    shadow_put(address, block, &(struct live_block){0});
}

/* Returns whether some limit is left. */
static bool lift_limit(int resource) {
    struct rlimit limit;
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
    return limit.rlim_max != RLIM_INFINITY;
}

/* The child has the job's `ulimit -v` and `ulimit -d`, and the job may have used up either. */
static void make_room(void) {
    bool limits_data = lift_limit(RLIMIT_DATA);
    if (lift_limit(RLIMIT_AS) || limits_data) shadow_each(drop_if_data, &(size_t){0});
}

static int spare_library(struct dl_phdr_info *library, size_t size, void *argument) {
    (void)size;
    mappings *all = argument;
    for (const ElfW(Phdr) *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum;
         segment++) {
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        const struct mapping *first = segment->p_type == PT_LOAD ? mappings_find(all, start) : NULL;
        for (size_t i = first ? (size_t)(first - all->items) : all->count;
             i < all->count && all->items[i].start < start + segment->p_memsz; i++)
            all->items[i].holds_file = false;
    }
    return 0;
}

/* The job's locale is among the files. */
static void release_files(mappings *all) {
    uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
    dl_iterate_phdr(spare_library, all);
    vec_each(const struct mapping, mapping, all) {
        if (mapping->holds_file) blank(mapping->start, mapping->end, mapping->readable ? PROT_READ : PROT_NONE);
    }
}

bool child_memory_detach(struct heap *heap) {
    static struct span holes[MOST_HOLES];
    struct comparison comparison = {.holes.items = holes};
    if (!mappings_each(plug_holes_before, &comparison)) return false;
    heap->holes = comparison.holes;
    make_room();
    if (!mappings_read_all(&heap->memory)) return false;
    release_files(&heap->memory);
    mappings_keep_readable(&heap->memory);
    return true;
}

void child_memory_give_up_data(void) {
    for (struct large_block block = {0}; (block = shadow_first_large(block.address + block.size, UINTPTR_MAX)).size;) {
        struct span data = whole_pages(block.address, block.size);
        if (!(block.tags & (TAG_TENSOR | TAG_ARRAY)) || data.start >= data.end) continue;
        if ((block.tags & TAG_TENSOR) ||
            !may_hold_pointers(block.address, MIN(data.end, block.address + LONGEST_RECORD), WORD))
            madvise((void *)data.start, data.end - data.start, MADV_DONTNEED);
    }
}
