#include "agent/books/books.h"

#include <sys/param.h>

#include "agent/books/page_audit.h"
#include "agent/ledger/ledger.h"
#include "agent/ledger/reserves.h"
#include "agent/ledger/sites.h"
#include "base/elf.h"
#include "base/text.h"
#include "foreign/glibc/glibc.h"
#include "record/facts.h"

/* An audit is due once the estimate has risen by this much and by a share of its gain so far, or has moved by a share
 * of resident memory. Less than the first cannot pass for untracked growth. */
enum { SMALLEST_RISE = NOTEWORTHY_GAIN / 2, RISE_SHARE = 4, LARGE_SHARE = 16 };

/* A block with a mapping of its own has up to a page more, and 128 KiB or more. */
enum { ROUNDING_SHARE = 32 };

struct balance {
    struct totals totals;
    struct allowance allowance;
    struct origin origin; /* if it is worth naming */
};

static int64_t at_least_zero(int64_t bytes) { return MAX(bytes, 0); }

/* It moves with untracked memory, but also as blocks are first touched or free space is given back. */
static int64_t estimate_of(const struct totals *totals) {
    return totals->anonymous + totals->shared - recording.ledger.on_host - at_least_zero(totals->malloc_free) -
           totals->other_free;
}

static bool is_audit_due(const struct totals *totals, bool has_time) {
    int64_t drift = estimate_of(totals) - recording.books.estimate;
    int64_t large = MAX(totals->anonymous / LARGE_SHARE, SMALLEST_RISE);
    if (!recording.page_audit.mappings || drift > large) return true;
    return has_time && (-drift > large ||
                        drift > MAX(SMALLEST_RISE, (recording.books.untracked - recording.books.lowest) / RISE_SHARE));
}

/* The heaps have small blocks and free space. Blocks that they have no room for are another allocator's, or those of
 * stanch.h. No part can be more than its owner says that it has. */
static void sort_pages(const struct totals *totals, const struct page_audit *pages, struct books *out) {
    struct tally tracked = ledger_on_host();
    int64_t small = tracked.bytes + tracked.blocks * GLIBC_CHUNK_OVERHEAD - pages->large_blocks;
    int64_t spare = at_least_zero(pages->in_heaps - small);
    int64_t foreign = totals->malloc_free < 0 ? 0 : at_least_zero(pages->heap_room - small - totals->malloc_free);
    int64_t malloc_free = at_least_zero(spare - foreign);
    int64_t elsewhere = pages->unknown - pages->own - at_least_zero(small - pages->in_heaps);
    int64_t other_free = MIN(totals->other_free, at_least_zero(elsewhere));
    int64_t in_blocks = totals->anonymous - pages->in_heaps - pages->statics - pages->stacks - pages->unknown;
    int64_t private_blocks = pages->large_blocks - pages->shared_blocks;
    int64_t copies = at_least_zero(in_blocks - private_blocks - private_blocks / ROUNDING_SHARE);
    page_audit_add(ORIGIN_HEAP, spare - malloc_free);
    page_audit_add(ORIGIN_ANONYMOUS, elsewhere - other_free - pages->unknown);
    page_audit_add(ORIGIN_STACKS, pages->stacks);
    page_audit_add(ORIGIN_COPIES, copies);
    int64_t unexplained = spare - malloc_free + elsewhere - other_free + copies + pages->unknown_shared;
    out->parts[PART_FREE] = (uint64_t)(malloc_free + other_free);
    out->parts[PART_STACKS] = (uint64_t)pages->stacks;
    out->parts[PART_LIVE] = (uint64_t)(copies + pages->copies);
    out->parts[PART_STATICS] = (uint64_t)pages->statics;
    out->parts[PART_STANCH] = (uint64_t)pages->own;
    out->parts[PART_SHARED] = (uint64_t)pages->unknown_shared;
    recording.books.untracked = unexplained + pages->stacks;
}

static void audit(struct balance *balance) {
    struct page_audit pages;
    bool is_first = !recording.page_audit.mappings;
    if (!page_audit_run(balance->allowance.seconds, &pages)) {
        recording.books.seconds_needed = 4 * balance->allowance.seconds;
        recording.books.doubts_estimate = false;
        return;
    }
    int64_t before = recording.books.untracked;
    int64_t drift = estimate_of(&balance->totals) - recording.books.estimate;
    sort_pages(&balance->totals, &pages, &recording.books.audited);
    recording.books.doubts_estimate = is_first || drift <= 0 || (recording.books.untracked - before) * 2 < drift;
    recording.books.estimate += drift;
    recording.books.malloc_free = at_least_zero(balance->totals.malloc_free);
    recording.books.other_mappings = (int64_t)recording.page_audit.mappings - recording.ledger.mapped_files;
    if (is_first) recording.books.lowest = recording.books.untracked;
    balance->origin = page_audit_conclude();
}

/* Takes what it can from what is left. */
static uint64_t take(int64_t *left, int64_t bytes) {
    bytes = MIN(at_least_zero(bytes), *left);
    *left -= bytes;
    return (uint64_t)bytes;
}

/* Nobody has counted the touched pages of blocks, so they are what the other parts leave. */
static void add_row(const struct totals *totals, int64_t untracked) {
    const uint64_t *audited = recording.books.audited.parts;
    struct books books = {recording.samples, .tracked = (uint64_t)at_least_zero(recording.ledger.on_host)};
    int64_t left = totals->anonymous + totals->shared;
    books.parts[PART_FILES] = (uint64_t)totals->files;
    books.parts[PART_SHARED] = take(&left, totals->shared - (int64_t)audited[PART_SHARED]);
    books.parts[PART_STACKS] = take(&left, (int64_t)audited[PART_STACKS]);
    books.parts[PART_STATICS] = take(&left, (int64_t)audited[PART_STATICS]);
    books.parts[PART_STANCH] = take(&left, (int64_t)audited[PART_STANCH]);
    /* Weights that are trained where their file was mapped are in no block, and yet no mystery. */
    books.parts[PART_UNEXPLAINED] = take(&left, untracked - (int64_t)(audited[PART_STACKS] + audited[PART_LIVE]));
    books.parts[PART_ARENAS] = take(&left, tallies_of(SITE_ARENAS).bytes);
    books.parts[PART_FREE] =
        take(&left, (int64_t)audited[PART_FREE] + at_least_zero(totals->malloc_free) - recording.books.malloc_free);
    books.parts[PART_LIVE] = (uint64_t)left;
    vec_push(&agent.timeline.books, books);
}

static void balance_locked(void *argument) {
    struct balance *balance = argument;
    balance->totals.other_free +=
        at_least_zero(reserves_of_others[SPACE_HOST].reserved - reserves_of_others[SPACE_HOST].allocated);
    if (is_audit_due(&balance->totals, balance->allowance.is_ample) &&
        balance->allowance.seconds > recording.books.seconds_needed)
        audit(balance);
    int64_t untracked = recording.books.untracked;
    if (!recording.books.doubts_estimate) untracked += estimate_of(&balance->totals) - recording.books.estimate;
    recording.books.lowest = agent.timeline.books.count ? MIN(recording.books.lowest, untracked) : untracked;
    add_row(&balance->totals, untracked);
    int64_t gain = untracked - recording.books.lowest;
    recording.page_audit.spans_matter = gain >= SMALLEST_RISE;
    if (gain < SMALLEST_RISE) balance->origin.maker = 0;
    uint32_t site = sites_add_unattributed(RESOURCE_UNTRACKED);
    tallies_add(site, (struct tally){gain - tallies_of(site).bytes, 0});
}

static void name_origin(struct origin origin) {
    static const char *const sorts[ORIGIN_SORTS] = {
        [ORIGIN_ANONYMOUS] = "anonymous memory that was not mapped through the C library, or was before the watch",
        [ORIGIN_SHARED] = "shared memory from shmat() or a direct system call",
        [ORIGIN_STACKS] = UNTRACKED_STACKS,
        [ORIGIN_HEAP] = "the [heap] mapping, outside malloc's blocks, as after sbrk()",
        [ORIGIN_COPIES] = "private copies of the pages of mapped files, which were written to",
    };
    char words[512] = "anonymous memory that a library mapped";
    struct dl_phdr_info library;
    if (origin.maker < ORIGIN_SORTS) {
        TEXT_SET(words, "%s", sorts[origin.maker]);
    } else if (loader_hold(LOADER_LIST)) {
        if (elf_library_at(origin.maker, &library))
            TEXT_SET(words, "anonymous memory that %s mapped",
                     library.dlpi_name[0] ? text_after_last(library.dlpi_name, '/') : program_invocation_short_name);
        loader_release(LOADER_LIST);
    }
    if (origin.largest.end) TEXT_APPEND(words, " (such as %lx-%lx)", origin.largest.start, origin.largest.end);
    recording_set_fact(FACT_UNTRACKED, words);
}

void books_balance(struct totals totals, struct allowance allowance) {
    struct balance balance = {totals, allowance, {0}};
    if (agent_locked(balance_locked, &balance) && balance.origin.maker) name_origin(balance.origin);
}
