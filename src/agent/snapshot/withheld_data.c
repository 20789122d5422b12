#include "agent/core/agent.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "agent/ledger/shadow.h"
#include "agent/ledger/steady_sites.h"
#include "agent/snapshot/withheld_data.h"
#include "base/file.h"

#ifndef MADV_WIPEONFORK
enum { MADV_WIPEONFORK = 18, MADV_KEEPONFORK = 19 };
#endif

/* To mark a smaller block takes longer than to copy its page tables, and the child gives it up at once. */
enum { SMALLEST_WITHHELD = 1 << 20 };
/* Each mark makes two more mappings, and together they may take half of those that the job has left. */
enum { MOST_WITHHELD = 4096, MAPPINGS_PER_MARK = 4, USUAL_MAPPING_LIMIT = 65530 };
enum { MOST_SPANS = 8192, PAGES_AT_ONCE = 4096 };

/* The whole pages of one block, and in the end of a row of them. */
struct data {
    uintptr_t start;
    uintptr_t end;
    uintptr_t joins; /* the end of the data before it, if nothing else lies between */
};

static struct {
    struct data items[MOST_WITHHELD];
    size_t count;
} withheld;
static struct span job_items[MOST_SPANS];
static struct spans of_job = {job_items, 0};

struct spans withheld_data_job_spans(void) { return of_job; }

static void keep_from(size_t smallest) {
    size_t kept = 0;
    for (const struct data *data = withheld.items; data < withheld.items + withheld.count; data++) {
        if (data->end - data->start >= smallest) withheld.items[kept++] = *data;
    }
    withheld.count = kept;
}

/* Where there are too many, the largest stay. */
static size_t thin_out(size_t most, size_t smallest) {
    while (withheld.count > most) keep_from(smallest += smallest / 4);
    return smallest;
}

/* Blocks that the ledger does not know may lie between, and the heap's headers are needed to find those. */
static bool are_neighbours(struct large_block lower, struct large_block upper) {
    size_t page = (size_t)getpagesize();
    uintptr_t gap = roundup(lower.address + lower.size, WORD);
    if (agent.late || RELAXED_GET(steady_sites_have_skipped) || roundup(gap, page) < upper.address / page * page)
        return false;
    while (gap < upper.address && !shadow_get(gap).site) gap += WORD;
    return gap >= upper.address;
}

static void list_data(void) {
    size_t page = (size_t)getpagesize();
    size_t smallest = SMALLEST_WITHHELD - 2 * page;
    withheld.count = 0;
    for (struct large_block below = {0}, block;
         (block = shadow_first_large(below.address + below.size, UINTPTR_MAX)).size; below = block) {
        struct data data = {roundup(block.address, page), (block.address + block.size) / page * page, 0};
        if (!(block.tags & TAG_TENSOR) || data.end < data.start + smallest) continue;
        if (are_neighbours(below, block)) data.joins = (below.address + below.size) / page * page;
        withheld.items[withheld.count++] = data;
        smallest = thin_out(MOST_WITHHELD - 1, smallest);
    }
}

struct survey {
    size_t mappings;
    size_t seen; /* of the data */
    size_t kept;
};

static void add_span(const struct mapping *mapping) {
    struct span *last = of_job.count ? &job_items[of_job.count - 1] : NULL;
    if (last && last->end == mapping->start && last->is_anonymous == !mapping->holds_file) {
        last->end = mapping->end;
    } else if (of_job.count < MOST_SPANS) {
        job_items[of_job.count++] = (struct span){mapping->start, mapping->end, !mapping->holds_file};
    }
}

/* Any mark of the job's own on a block's pages would have cut its mapping there, and must not be undone. */
static bool see_mapping(void *argument, const struct mapping *mapping) {
    struct survey *survey = argument;
    survey->mappings++;
    if (mapping->readable) add_span(mapping);
    for (struct data *row = NULL; survey->seen < withheld.count && withheld.items[survey->seen].start < mapping->end;) {
        struct data data = withheld.items[survey->seen++];
        if (mapping->holds_file || data.start <= mapping->start || data.end >= mapping->end) continue;
        if (row && row->end == data.joins) {
            row->end = data.end;
        } else {
            row = &withheld.items[survey->kept++];
            *row = data;
        }
    }
    return true;
}

bool withheld_data_mark(void) {
    struct survey survey = {0};
    of_job.count = 0;
    list_data();
    bool surveyed = mappings_each(see_mapping, &survey);
    withheld.count = surveyed ? survey.kept : 0;
    if (!surveyed) return false;
    size_t limit = file_number("/proc/sys/vm/max_map_count", "", USUAL_MAPPING_LIMIT);
    thin_out((limit - MIN(limit, survey.mappings)) / MAPPINGS_PER_MARK, SMALLEST_WITHHELD);
    size_t marked = 0;
    for (const struct data *data = withheld.items; data < withheld.items + withheld.count; data++) {
        if (madvise((void *)data->start, data->end - data->start, MADV_WIPEONFORK) == 0)
            withheld.items[marked++] = *data;
    }
    withheld.count = marked;
    return true;
}

void withheld_data_unmark(void) {
    for (const struct data *data = withheld.items; data < withheld.items + withheld.count; data++)
        madvise((void *)data->start, data->end - data->start, MADV_KEEPONFORK);
}

uint64_t withheld_data_bytes(void) {
    size_t page = (size_t)getpagesize();
    unsigned char resident[PAGES_AT_ONCE];
    uint64_t pages = 0;
    for (const struct data *data = withheld.items; data < withheld.items + withheld.count; data++) {
        for (uintptr_t start = data->start; start < data->end; start += PAGES_AT_ONCE * page) {
            size_t count = MIN((data->end - start) / page, (size_t)PAGES_AT_ONCE);
            if (mincore((void *)start, count * page, resident) != 0) break;
            for (size_t i = 0; i < count; i++) pages += resident[i] & 1;
        }
    }
    return pages * page;
}
