#include "agent/books/page_audit.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "agent/alloc/mapped_blocks.h"
#include "agent/books/gauges.h"
#include "base/file.h"
#include "foreign/glibc/glibc.h"

enum { PAGES_AT_ONCE = 512, PRESENT_BIT = 63, FILE_BIT = 61, STEPS_PER_CLOCK = 64, SMALLEST_SPAN = 64 * 1024 };

/* Of a mapped file, only so much is searched for pages that were written to. */
#define MOST_COPIES (64 * MIB)

/* That is a few times fewer than can be read, so that an audit which would not end in time costs little. */
enum { MAPPINGS_PER_SECOND = 100000 };

enum region { REGION_OTHER, REGION_HEAP, REGION_STATICS, REGION_STACK, REGION_ANONYMOUS, REGION_SHARED };

struct auditor {
    struct page_audit *out;
    double deadline;
    uint64_t most_mappings;
    unsigned steps;
    bool failed;
    int page_map;
    int memory;
    size_t page_size;
    uintptr_t first_page; /* of `entries` */
    size_t entry_count;
    uint64_t entries[PAGES_AT_ONCE];
    uintptr_t block_end; /* of the latest large block */
    uint32_t new_since;  /* the birth of blocks from after the first gauge */
    uintptr_t data_end;  /* of the latest writable mapping of a library */
    uint64_t mappings;
};

static bool may_go_on(struct auditor *auditor) {
    if (++auditor->steps % STEPS_PER_CLOCK == 0 && gauges_cpu_seconds() > auditor->deadline) auditor->failed = true;
    return !auditor->failed;
}

/* mincore would be quicker, but a service's seccomp filter may kill for it. */
static uint64_t entry_of(struct auditor *auditor, uintptr_t page) {
    if (page - auditor->first_page >= auditor->entry_count && may_go_on(auditor)) {
        long got = syscall(SYS_pread64, auditor->page_map, auditor->entries, sizeof(auditor->entries),
                           page * sizeof(uint64_t));
        auditor->first_page = page;
        auditor->entry_count = got > 0 ? (size_t)got / sizeof(uint64_t) : 0;
        auditor->failed = !auditor->entry_count;
    }
    return auditor->failed ? 0 : auditor->entries[page - auditor->first_page];
}

static int64_t resident_in(struct auditor *auditor, uintptr_t start, uintptr_t end, bool is_shared) {
    int64_t bytes = 0;
    for (uintptr_t at = start, page = start / auditor->page_size; at < end && !auditor->failed; page++) {
        uintptr_t next = MIN((page + 1) * auditor->page_size, end);
        uint64_t entry = entry_of(auditor, page);
        if (entry >> PRESENT_BIT && (entry >> FILE_BIT & 1) == is_shared) bytes += (int64_t)(next - at);
        at = next;
    }
    return bytes;
}

static struct origin *origin_of(uintptr_t maker) {
    struct origin *origin = recording.page_audit.origins;
    while (origin->maker && origin->maker != maker && origin < &recording.page_audit.origins[MOST_ORIGINS - 1])
        origin++;
    if (!origin->maker)
        *origin = (struct origin){.maker = maker, .lowest = recording.page_audit.mappings ? 0 : INT64_MAX};
    return origin;
}

void page_audit_add(uintptr_t maker, int64_t bytes) { origin_of(maker)->bytes += bytes; }

static void add_span(struct span span) {
    struct span *spans = recording.page_audit.spans;
    size_t *count = &recording.page_audit.span_count;
    if (*count && spans[*count - 1].end == span.start) {
        spans[*count - 1].end = span.end;
    } else if (*count < MOST_UNTRACKED_SPANS) {
        spans[(*count)++] = span;
    }
}

static void count_unknown(struct auditor *auditor, struct span span, enum origin_sort sort) {
    bool is_shared = sort == ORIGIN_SHARED;
    int64_t bytes = resident_in(auditor, span.start, span.end, is_shared);
    if (!bytes) return;
    *(is_shared ? &auditor->out->unknown_shared : &auditor->out->unknown) += bytes;
    if (sort == ORIGIN_COPIES) auditor->out->copies += bytes;
    uintptr_t maker = sort == ORIGIN_ANONYMOUS ? mapped_blocks_maker(span.start) : 0;
    struct origin *origin = origin_of(maker ? maker : sort);
    origin->bytes += bytes;
    if (bytes >= SMALLEST_SPAN) add_span(span);
    if (span.start == origin->largest.end) span.start = origin->largest.start;
    if (span.end - span.start > origin->largest.end - origin->largest.start) origin->largest = span;
}

/* Outside a heap, a block has its last page to itself. */
static void count_gap(struct auditor *auditor, uintptr_t start, uintptr_t end, enum region region) {
    struct span pages = {roundup(start, auditor->page_size), end / auditor->page_size * auditor->page_size, true};
    struct page_audit *out = auditor->out;
    switch (region) {
    case REGION_HEAP:
        out->in_heaps += resident_in(auditor, start, end, false);
        out->heap_room += (int64_t)(end - start);
        break;
    case REGION_STATICS: out->statics += resident_in(auditor, pages.start, pages.end, false); break;
    case REGION_STACK: out->stacks += resident_in(auditor, pages.start, pages.end, false); break;
    case REGION_ANONYMOUS:
    case REGION_SHARED:
        count_unknown(auditor, pages, region == REGION_SHARED ? ORIGIN_SHARED : ORIGIN_ANONYMOUS);
        break;
    case REGION_OTHER: break;
    }
}

static void enter_block(struct auditor *auditor, struct large_block block, const struct mapping *mapping) {
    struct live_block entry = shadow_get(block.address);
    const struct site *site = &agent.timeline.sites.items[entry.site];
    /* An allocator's reservation is only a gap, and may have blocks in it. */
    auditor->block_end = block.address + (site->resource == RESOURCE_RESERVED ? 1 : block.size);
    /* To write to an older one is to touch it for the first time. */
    if (site->resource == RESOURCE_MAPPINGS && mapping->writable && entry.born >= auditor->new_since)
        count_unknown(auditor, (struct span){block.address, block.address + MIN(block.size, MOST_COPIES), false},
                      ORIGIN_COPIES);
    if (site->resource || space_device(site->space) != SPACE_HOST) return;
    auditor->out->large_blocks += (int64_t)block.size;
    if (mapping->from_file) auditor->out->shared_blocks += (int64_t)block.size;
}

static void walk_region(struct auditor *auditor, const struct mapping *mapping, struct span span, enum region region) {
    for (uintptr_t at = span.start; at < span.end && !auditor->failed;) {
        if (at < auditor->block_end) {
            at = MIN(auditor->block_end, span.end);
            continue;
        }
        struct large_block block = shadow_first_large(at, span.end);
        count_gap(auditor, at, block.size ? block.address : span.end, region);
        if (!block.size) return;
        enter_block(auditor, block, mapping);
        at = block.address;
    }
}

/* Another thread may unmap it at any moment, so the kernel does the reading. */
static size_t thread_heap_at(struct auditor *auditor, uintptr_t start) {
    uintptr_t header[GLIBC_HEAP_HEADER_WORDS];
    bool is_read = start % GLIBC_LARGEST_THREAD_HEAP == 0 && resident_in(auditor, start, start + WORD, false) &&
                   syscall(SYS_pread64, auditor->memory, header, sizeof(header), start) == sizeof(header);
    return is_read ? glibc_thread_heap_size(header) : 0;
}

/* A library's zeroed variables follow its others, in a mapping with no name. */
static enum region region_of(const struct auditor *auditor, const struct mapping *mapping) {
    if (!mapping->readable || mapping->device) return REGION_OTHER;
    if (mapping->nameless_shared) return REGION_SHARED;
    if (mapping->from_file) return mapping->writable && !mapping->shared_memory ? REGION_STATICS : REGION_OTHER;
    if (mapping->heap) return REGION_HEAP;
    if (mapped_blocks_maker(mapping->start)) return REGION_ANONYMOUS;
    if (mapping->start == auditor->data_end) return REGION_STATICS;
    return mapping->stack ? REGION_STACK : REGION_ANONYMOUS;
}

static bool visit_mapping(void *context, const struct mapping *mapping) {
    struct auditor *auditor = context;
    enum region region = region_of(auditor, mapping);
    for (uintptr_t start = mapping->start, end; start < mapping->end && !auditor->failed; start = end) {
        bool may_be_heap = region != REGION_OTHER && !mapping->from_file;
        end = may_be_heap ? MIN((start | (GLIBC_LARGEST_THREAD_HEAP - 1)) + 1, mapping->end) : mapping->end;
        size_t heap = may_be_heap ? thread_heap_at(auditor, start) : 0;
        walk_region(auditor, mapping, (struct span){start, heap ? MIN(start + heap, end) : end, true},
                    heap ? REGION_HEAP : region);
    }
    if (region == REGION_STATICS && mapping->from_file && auditor->block_end < mapping->end)
        auditor->data_end = mapping->end;
    return ++auditor->mappings < auditor->most_mappings && may_go_on(auditor);
}

static void count_own(void *context, uintptr_t start, size_t size) {
    struct auditor *auditor = context;
    auditor->out->own += resident_in(auditor, start, start + size, false);
}

bool page_audit_run(double seconds, struct page_audit *out) {
    static struct auditor auditor;
    *out = (struct page_audit){0};
    auditor = (struct auditor){out,
                               gauges_cpu_seconds() + seconds,
                               (uint64_t)(seconds * MAPPINGS_PER_SECOND),
                               .page_map = file_open("/proc/self/pagemap", O_RDONLY),
                               .memory = file_open("/proc/self/mem", O_RDONLY),
                               .page_size = (size_t)getpagesize()};
    auditor.new_since = recording.first_birth +
                        (agent.timeline.books.count ? agent.timeline.books.items[0].samples : recording.samples);
    recording.page_audit.span_count = 0;
    for (size_t i = 0; i < MOST_ORIGINS; i++) {
        recording.page_audit.origins[i].bytes = 0;
        recording.page_audit.origins[i].largest = (struct span){0};
    }
    auditor.failed = auditor.page_map < 0 || auditor.memory < 0 || !mappings_each(visit_mapping, &auditor);
    memory_each(count_own, &auditor);
    shadow_each_table(count_own, &auditor);
    if (auditor.page_map >= 0) file_close(auditor.page_map);
    if (auditor.memory >= 0) file_close(auditor.memory);
    for (uintptr_t sort = ORIGIN_ANONYMOUS; sort < ORIGIN_SORTS; sort++) origin_of(sort);
    if (!auditor.failed) recording.page_audit.mappings = auditor.mappings;
    return !auditor.failed;
}

struct origin page_audit_conclude(void) {
    struct origin most = {0};
    for (struct origin *origin = recording.page_audit.origins;
         origin < recording.page_audit.origins + MOST_ORIGINS && origin->maker; origin++) {
        origin->lowest = MIN(origin->lowest, origin->bytes);
        if (origin->bytes - origin->lowest > most.bytes - most.lowest) most = *origin;
    }
    return most;
}
