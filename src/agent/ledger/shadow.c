#include "agent/ledger/shadow.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/mappings.h"
#include "trend/timeline.h"

enum { ADDRESS_BITS = 48, BRANCH_BITS = 32, LEAF_BITS = 22, LARGE_BITS = 10, SMALL_BITS = 5 };
_Static_assert(SHADOW_LARGE_BLOCK == 1 << LARGE_BITS, "a small block's size must fit in its cell");

#define LEAF_SPAN ((uintptr_t)1 << LEAF_BITS)
#define LARGE_SPAN ((uintptr_t)1 << LARGE_BITS)

/* From the top: birth, site, at which of the cell's four words the block starts, and size. 0 for no block. */
typedef uint64_t small_cell;
enum { SITE_SHIFT = 32 - SHADOW_SITE_BITS, WORD_MASK = 3 << LARGE_BITS };

/* A small cell counts only while its mark says so. Marks lie eight times as close, so most frees read no other table.
 *
 * Most of a process's small blocks are those of its imports. They have one site and need no date, so the mark alone
 * will do: the size in words, above which half of the cell the block starts at. */
typedef uint8_t mark;
enum { NO_BLOCK = 0, IN_SMALL_CELL = 1, HALF_CELL = 1 << (SMALL_BITS - 1) };

struct large_cell {
    uint64_t extent; /* the size, above the offset in its KiB */
    uint64_t origin; /* from the top: birth, tags and site; 0 for no block */
};

/* Apart, so that large blocks cost little address space, which a ulimit counts. */
struct leaves {
    void *marks;
    void *small;
    void *large;
};

struct branch {
    struct leaves leaves[1 << (BRANCH_BITS - LEAF_BITS)];
};

#define SMALL_LEAF_BYTES ((LEAF_SPAN >> SMALL_BITS) * sizeof(small_cell))
#define MARK_LEAF_BYTES ((LEAF_SPAN >> SMALL_BITS) * sizeof(mark))
#define LARGE_LEAF_BYTES ((LEAF_SPAN >> LARGE_BITS) * sizeof(struct large_cell))

static size_t mapped_bytes;
static void *branches[1 << (ADDRESS_BITS - BRANCH_BITS)];

/* A mapping of ours between each two large tensors would keep a snapshot from withholding them as one. */
enum { LARGE_LEAVES_AT_ONCE = MEMORY_IS_GUARDED ? 1 : 16 };

static void *map_large_leaf(void) {
    static uintptr_t spare; /* the address of the next, plus how many are left */
    uintptr_t taken = RELAXED_GET(spare);
    while (taken % LARGE_LEAVES_AT_ONCE) {
        if (__atomic_compare_exchange_n(&spare, &taken, taken + LARGE_LEAF_BYTES - 1, false, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED))
            return (void *)(taken - taken % LARGE_LEAVES_AT_ONCE);
    }
    char *leaves = memory_try_map(LARGE_LEAVES_AT_ONCE * LARGE_LEAF_BYTES);
    if (leaves)
        __atomic_store_n(&spare, (uintptr_t)leaves + LARGE_LEAF_BYTES + LARGE_LEAVES_AT_ONCE - 1, __ATOMIC_RELEASE);
    return leaves;
}

static APART void *fill(void **slot, size_t size) {
    void *fresh = size == LARGE_LEAF_BYTES ? map_large_leaf() : memory_try_map(size);
    void *present = NULL;
    if (!fresh) return NULL;
    if (__atomic_compare_exchange_n(slot, &present, fresh, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
        __atomic_fetch_add(&mapped_bytes, size, __ATOMIC_RELAXED);
        return fresh;
    }
    memory_unmap(fresh, size);
    return present;
}

static inline void *child_at(void **slot, size_t size, bool create) {
    void *child = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
    return child || !create ? child : fill(slot, size);
}

static inline struct leaves *leaves_of(uintptr_t address, bool create) {
    if (address >> ADDRESS_BITS) return NULL;
    struct branch *branch = child_at(&branches[address >> BRANCH_BITS], sizeof(struct branch), create);
    return branch ? &branch->leaves[(uint32_t)address >> LEAF_BITS] : NULL;
}

static inline small_cell *small_at(struct leaves *leaves, uintptr_t address, bool create) {
    small_cell *cells = child_at(&leaves->small, SMALL_LEAF_BYTES, create);
    return cells ? &cells[address % LEAF_SPAN >> SMALL_BITS] : NULL;
}

static inline mark *mark_at(struct leaves *leaves, uintptr_t address, bool create) {
    mark *marks = child_at(&leaves->marks, MARK_LEAF_BYTES, create);
    return marks ? &marks[address % LEAF_SPAN >> SMALL_BITS] : NULL;
}

static inline struct large_cell *large_at(struct leaves *leaves, uintptr_t address, bool create) {
    struct large_cell *cells = child_at(&leaves->large, LARGE_LEAF_BYTES, create);
    return cells ? &cells[address % LEAF_SPAN >> LARGE_BITS] : NULL;
}

static inline uint32_t word_of(uintptr_t address) { return (uint32_t)address / 8 << LARGE_BITS & WORD_MASK; }

static inline small_cell to_small(uintptr_t address, struct live_block block) {
    return (uint64_t)block.born << 32 | block.site << SITE_SHIFT | word_of(address) | block.size;
}

static inline struct live_block from_small(small_cell cell) {
    return (struct live_block){cell % LARGE_SPAN, (uint32_t)cell >> SITE_SHIFT, (uint32_t)(cell >> 32)};
}

static inline bool fits_mark(uintptr_t address, struct live_block block) {
    return block.site == SITE_IMPORT && block.size - 1 < LARGE_SPAN - 1 && block.size % WORD == 0 &&
           address % HALF_CELL == 0;
}

/* The small block that starts in the cell of this address, and where. */
static inline struct live_block small_block(struct leaves *leaves, uintptr_t address, mark seen, uintptr_t *start) {
    *start = address >> SMALL_BITS << SMALL_BITS;
    if (seen == NO_BLOCK) return (struct live_block){0};
    if (seen != IN_SMALL_CELL) {
        *start += (uintptr_t)(seen % 2) * HALF_CELL;
        return (struct live_block){(uint64_t)(seen / 2) * WORD, SITE_IMPORT, 0};
    }
    const small_cell *place = small_at(leaves, address, false);
    small_cell cell = place ? RELAXED_GET(*place) : 0;
    *start += ((cell & WORD_MASK) >> LARGE_BITS) * WORD;
    return from_small(cell);
}

/* The mark comes last, since a snapshot may stop this thread in between. */
static inline void set_small(mark *place, small_cell *cell, uintptr_t address, struct live_block block) {
    RELAXED_SET(*cell, to_small(address, block));
    __atomic_store_n(place, IN_SMALL_CELL, __ATOMIC_RELEASE);
}

static inline struct live_block from_large(const struct large_cell *cell) {
    uint64_t origin = RELAXED_GET(cell->origin);
    return (struct live_block){RELAXED_GET(cell->extent) >> LARGE_BITS, origin % (1 << SHADOW_SITE_BITS),
                               (uint32_t)(origin >> 32)};
}

static inline uintptr_t offset_of(const struct large_cell *cell) { return RELAXED_GET(cell->extent) % LARGE_SPAN; }

bool shadow_put(uintptr_t address, struct live_block block, struct live_block *replaced) {
    struct leaves *leaves = leaves_of(address, true);
    if (!leaves) return false;
    if (block.size < LARGE_SPAN) {
        mark *place = mark_at(leaves, address, true);
        small_cell *cell = fits_mark(address, block) ? NULL : small_at(leaves, address, true);
        if (!place || !(cell || fits_mark(address, block))) return false;
        *replaced = small_block(leaves, address, RELAXED_GET(*place), &(uintptr_t){0});
        if (cell) set_small(place, cell, address, block);
        if (!cell) RELAXED_SET(*place, (mark)(block.size / WORD * 2 + address / HALF_CELL % 2));
    } else {
        struct large_cell *cell = large_at(leaves, address, true);
        if (!cell) return false;
        *replaced = from_large(cell);
        RELAXED_SET(cell->extent, block.size << LARGE_BITS | address % LARGE_SPAN);
        RELAXED_SET(cell->origin, (uint64_t)block.born << 32 | block.site);
    }
    return true;
}

static inline struct live_block look_up(uintptr_t address, bool take) {
    struct leaves *leaves = leaves_of(address, false);
    if (!leaves) return (struct live_block){0};
    mark *place = mark_at(leaves, address, false);
    uintptr_t start = 0;
    struct live_block block = small_block(leaves, address, place ? RELAXED_GET(*place) : NO_BLOCK, &start);
    if (place && block.site && start == address / WORD * WORD) {
        if (take) RELAXED_SET(*place, NO_BLOCK);
        return block;
    }
    struct large_cell *large = large_at(leaves, address, false);
    if (!large || !RELAXED_GET(large->origin) || offset_of(large) != address % LARGE_SPAN)
        return (struct live_block){0};
    block = from_large(large);
    if (take) RELAXED_SET(large->origin, 0);
    return block;
}

struct live_block shadow_get(uintptr_t address) { return look_up(address, false); }

struct live_block shadow_take(uintptr_t address) { return look_up(address, true); }

/* No address beyond the table is ever entered, so it does no harm that this takes it for a lower one. */
bool shadow_lacks_small(uintptr_t address) {
    struct leaves *leaves = leaves_of(address % ((uintptr_t)1 << ADDRESS_BITS), false);
    const mark *place = leaves ? mark_at(leaves, address, false) : NULL;
    return UNLIKELY(!place) || RELAXED_GET(*place) == NO_BLOCK;
}

/* NULL unless its mark is this one. */
static inline small_cell *small_cell_if(uintptr_t address, mark expected, mark **place) {
    struct leaves *leaves = leaves_of(address, false);
    *place = leaves ? mark_at(leaves, address, false) : NULL;
    return UNLIKELY(!*place || RELAXED_GET(**place) != expected) ? NULL : small_at(leaves, address, false);
}

bool shadow_put_small(uintptr_t address, struct live_block block) {
    mark *place = NULL;
    small_cell *cell = small_cell_if(address, NO_BLOCK, &place);
    if (UNLIKELY(!cell)) return false;
    set_small(place, cell, address, block);
    return true;
}

bool shadow_take_small(uintptr_t address, uint32_t born, uint32_t site_limit, struct live_block *out) {
    mark *place = NULL;
    const small_cell *cell = small_cell_if(address, IN_SMALL_CELL, &place);
    if (UNLIKELY(!cell)) return false;
    small_cell found = RELAXED_GET(*cell);
    small_cell open_bits = to_small(0, (struct live_block){LARGE_SPAN - 1, site_limit - 1, 0});
    if (UNLIKELY((found & ~open_bits) != to_small(address, (struct live_block){.born = born}) || !(found % LARGE_SPAN)))
        return false;
    *out = from_small(found & open_bits);
    RELAXED_SET(*place, NO_BLOCK);
    return true;
}

static struct large_cell *present_large_cell(uintptr_t address) {
    struct leaves *leaves = leaves_of(address, false);
    return leaves ? large_at(leaves, address, false) : NULL;
}

void shadow_tag(uintptr_t address, enum block_tag tag) {
    struct large_cell *cell = present_large_cell(address);
    uint64_t origin = cell ? RELAXED_GET(cell->origin) : 0;
    if (origin) RELAXED_SET(cell->origin, origin | (uint64_t)tag << SHADOW_SITE_BITS);
}

/* `place` is the cell's own KiB. */
static struct large_block large_within(const struct large_cell *cell, uintptr_t place, uintptr_t start, uintptr_t end) {
    uint32_t origin = (uint32_t)RELAXED_GET(cell->origin);
    uintptr_t address = place + offset_of(cell);
    if (!origin || address < start || address >= end) return (struct large_block){0};
    return (struct large_block){address, from_large(cell).size, origin >> SHADOW_SITE_BITS};
}

/* How much of the address space around an address with no large cell has none either. */
static uintptr_t empty_span(uintptr_t address) {
    return leaves_of(address, false) ? LEAF_SPAN : (uintptr_t)1 << BRANCH_BITS;
}

struct large_block shadow_first_large(uintptr_t start, uintptr_t end) {
    struct large_block found = {0};
    end = MIN(end, (uintptr_t)1 << ADDRESS_BITS);
    for (uintptr_t place = start - start % LARGE_SPAN; place < end && !found.size;) {
        const struct large_cell *cell = present_large_cell(place);
        if (!cell) place = (place | (empty_span(place) - 1)) + 1;
        for (uintptr_t leaf_end = MIN((place | (LEAF_SPAN - 1)) + 1, end); cell && place < leaf_end && !found.size;
             place += LARGE_SPAN)
            found = large_within(cell++, place, start, end);
    }
    return found;
}

struct large_block shadow_last_large(uintptr_t start, uintptr_t end) {
    struct large_block found = {0};
    for (uintptr_t above = roundup(end, LARGE_SPAN); above > start && !found.size;) {
        above -= LARGE_SPAN;
        const struct large_cell *cell = present_large_cell(above);
        if (cell) found = large_within(cell, above, start, end);
        if (!cell) above -= above % empty_span(above);
    }
    return found;
}

struct visitor {
    void (*visit)(void *, uintptr_t, struct live_block);
    void *context;
};

/* Of one KiB. Eight marks at a time, since most are empty. */
static inline void visit_small(const struct visitor *visitor, struct leaves *leaves, uintptr_t start) {
    typedef uint64_t __attribute__((may_alias)) eight_marks;
    const mark *marks = mark_at(leaves, start, false);
    for (uintptr_t first = 0; marks && first < LARGE_SPAN >> SMALL_BITS; first += sizeof(eight_marks)) {
        if (!RELAXED_GET(*(const eight_marks *)(marks + first))) continue;
        for (uintptr_t i = first, address = 0; i < first + sizeof(eight_marks); i++) {
            struct live_block block = small_block(leaves, start + (i << SMALL_BITS), RELAXED_GET(marks[i]), &address);
            if (block.site) visitor->visit(visitor->context, address, block);
        }
    }
}

/* A large block runs past the end of its own KiB, so the small blocks that start there all come before it. */
static void visit_leaves(struct leaves *leaves, uintptr_t base, void *argument) {
    const struct visitor *visitor = argument;
    for (uintptr_t start = base; start < base + LEAF_SPAN; start += LARGE_SPAN) {
        visit_small(visitor, leaves, start);
        const struct large_cell *large = large_at(leaves, start, false);
        struct live_block block = large ? from_large(large) : (struct live_block){0};
        if (block.site) visitor->visit(visitor->context, start + offset_of(large), block);
    }
}

static void each_leaves(void (*visit)(struct leaves *, uintptr_t, void *), void *context) {
    for (uintptr_t high = 0; high < COUNT_OF(branches); high++) {
        struct branch *branch = child_at(&branches[high], 0, false);
        for (uintptr_t low = 0; branch && low < COUNT_OF(branch->leaves); low++) {
            struct leaves *leaves = &branch->leaves[low];
            if (child_at(&leaves->marks, 0, false) || child_at(&leaves->large, 0, false))
                visit(leaves, high << BRANCH_BITS | low << LEAF_BITS, context);
        }
    }
}

void shadow_each(void (*visit)(void *context, uintptr_t address, struct live_block block), void *context) {
    each_leaves(visit_leaves, &(struct visitor){visit, context});
}

struct table_visitor {
    void (*visit)(void *, uintptr_t, size_t);
    void *context;
};

static void visit_tables(struct leaves *leaves, uintptr_t base, void *argument) {
    (void)base;
    const struct table_visitor *visitor = argument;
    void *small = child_at(&leaves->small, 0, false);
    void *marks = child_at(&leaves->marks, 0, false);
    void *large = child_at(&leaves->large, 0, false);
    if (marks) visitor->visit(visitor->context, (uintptr_t)marks, MARK_LEAF_BYTES);
    if (small) visitor->visit(visitor->context, (uintptr_t)small, SMALL_LEAF_BYTES);
    if (large) visitor->visit(visitor->context, (uintptr_t)large, LARGE_LEAF_BYTES);
}

void shadow_each_table(void (*visit)(void *context, uintptr_t start, size_t size), void *context) {
    each_leaves(visit_tables, &(struct table_visitor){visit, context});
}

static void clear_table(void *unused, uintptr_t start, size_t size) {
    (void)unused;
    madvise((void *)start, size, MADV_DONTNEED);
}

void shadow_clear(void) { shadow_each_table(clear_table, NULL); }

/* Those of its pages that lie wholly within the range. */
static void clear_pages(const void *start, size_t size) {
    uintptr_t page = (uintptr_t)getpagesize();
    uintptr_t first = roundup((uintptr_t)start, page);
    uintptr_t end = ((uintptr_t)start + size) / page * page;
    if (start && first < end) clear_table(NULL, first, end - first);
}

void shadow_release_small(uintptr_t start, uintptr_t end) {
    for (uintptr_t next = 0; start < end; start = next) {
        next = MIN((start | (LEAF_SPAN - 1)) + 1, end);
        struct leaves *leaves = leaves_of(start, false);
        if (!leaves) continue;
        clear_pages(mark_at(leaves, start, false), (next - start) >> SMALL_BITS);
        clear_pages(small_at(leaves, start, false), ((next - start) >> SMALL_BITS) * sizeof(small_cell));
    }
}

size_t shadow_mapped_bytes(void) { return RELAXED_GET(mapped_bytes); }

/* A thread keeps a leaf's address for a few instructions only, and no hook can afford to say when. */
void shadow_unmap(void) {
    static struct branch *detached[1024];
    size_t count = 0;
    for (size_t high = 0; high < COUNT_OF(branches) && count < COUNT_OF(detached); high++) {
        if (RELAXED_GET(branches[high]))
            detached[count++] = __atomic_exchange_n(&branches[high], NULL, __ATOMIC_SEQ_CST);
    }
    struct timespec pause = {.tv_nsec = 500 * 1000 * 1000};
    while (syscall(SYS_nanosleep, &pause, &pause) != 0 && errno == EINTR) {}
    while (count--) {
        for (size_t low = 0; low < COUNT_OF(detached[count]->leaves); low++) {
            memory_unmap(RELAXED_GET(detached[count]->leaves[low].small), SMALL_LEAF_BYTES);
            memory_unmap(RELAXED_GET(detached[count]->leaves[low].marks), MARK_LEAF_BYTES);
            memory_unmap(RELAXED_GET(detached[count]->leaves[low].large), LARGE_LEAF_BYTES);
        }
    }
}
