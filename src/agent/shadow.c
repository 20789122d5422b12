#include "agent/shadow.h"

enum { ADDRESS_BITS = 48, BRANCH_BITS = 32, LEAF_BITS = 22, LARGE_BITS = 10, SMALL_BITS = 5, BORN_BITS = 32 };

#define LEAF_SPAN ((uintptr_t)1 << LEAF_BITS)
#define LARGE_SPAN ((uintptr_t)1 << LARGE_BITS)

struct small_cell {
    uint64_t site : SHADOW_SITE_BITS;
    uint64_t size : LARGE_BITS;
    uint64_t word : 2; /* at which of the cell's four words the block starts */
    uint64_t born : BORN_BITS;
};

struct large_cell {
    uint64_t size : 64 - LARGE_BITS;
    uint64_t offset : LARGE_BITS;
    uint32_t site;
    uint32_t born;
};

struct leaf {
    struct small_cell small[LEAF_SPAN >> SMALL_BITS];
    struct large_cell large[LEAF_SPAN >> LARGE_BITS];
};

struct branch {
    void *leaves[1 << (BRANCH_BITS - LEAF_BITS)];
};

static void *branches[1 << (ADDRESS_BITS - BRANCH_BITS)];

static __attribute__((noinline)) void *fill(void **slot, size_t size) {
    void *fresh = memory_try_map(size);
    void *present = NULL;
    if (!fresh || __atomic_compare_exchange_n(slot, &present, fresh, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return fresh;
    memory_unmap(fresh, size);
    return present;
}

static inline void *child_at(void **slot, size_t size, bool create) {
    void *child = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
    return child || !create ? child : fill(slot, size);
}

static inline struct leaf *leaf_of(uintptr_t address, bool create) {
    if (address >> ADDRESS_BITS) return NULL;
    struct branch *branch = child_at(&branches[address >> BRANCH_BITS], sizeof(struct branch), create);
    return branch ? child_at(&branch->leaves[(uint32_t)address >> LEAF_BITS], sizeof(struct leaf), create) : NULL;
}

static inline struct small_cell *small_cell(struct leaf *leaf, uintptr_t address) {
    return &leaf->small[address % LEAF_SPAN >> SMALL_BITS];
}
static inline struct large_cell *large_cell(struct leaf *leaf, uintptr_t address) {
    return &leaf->large[address % LEAF_SPAN >> LARGE_BITS];
}
static inline struct live_block from_small(struct small_cell cell) {
    return (struct live_block){cell.size, cell.site, cell.born};
}
static inline struct live_block from_large(struct large_cell cell) {
    return (struct live_block){cell.size, cell.site, cell.born};
}

bool shadow_put(uintptr_t address, struct live_block block, struct live_block *replaced) {
    struct leaf *leaf = leaf_of(address, true);
    if (!leaf) return false;
    if (block.size < LARGE_SPAN) {
        *replaced = from_small(*small_cell(leaf, address));
        *small_cell(leaf, address) = (struct small_cell){block.site, block.size, address / 8 % 4, block.born};
    } else {
        *replaced = from_large(*large_cell(leaf, address));
        *large_cell(leaf, address) = (struct large_cell){block.size, address % LARGE_SPAN, block.site, block.born};
    }
    return true;
}

static inline struct live_block look_up(uintptr_t address, bool take) {
    struct live_block block = {0};
    struct leaf *leaf = leaf_of(address, false);
    if (!leaf) return block;
    struct small_cell *small = small_cell(leaf, address);
    struct large_cell *large = large_cell(leaf, address);
    if (small->site && small->word == address / 8 % 4) {
        block = from_small(*small);
        if (take) *small = (struct small_cell){0};
    } else if (large->site && large->offset == address % LARGE_SPAN) {
        block = from_large(*large);
        if (take) *large = (struct large_cell){0};
    }
    return block;
}

struct live_block shadow_get(uintptr_t address) { return look_up(address, false); }

struct live_block shadow_take(uintptr_t address) { return look_up(address, true); }

/* A large block runs past the end of its own KiB, so the small blocks that start there all come before it. */
static void visit_leaf(struct leaf *leaf, uintptr_t base, void (*visit)(void *, uintptr_t, struct live_block),
                       void *context) {
    for (uintptr_t start = base; start < base + LEAF_SPAN; start += LARGE_SPAN) {
        for (uintptr_t address = start; address < start + LARGE_SPAN; address += 1 << SMALL_BITS) {
            struct small_cell small = *small_cell(leaf, address);
            if (small.site) visit(context, address + (uintptr_t)small.word * 8, from_small(small));
        }
        struct large_cell large = *large_cell(leaf, start);
        if (large.site) visit(context, start + large.offset, from_large(large));
    }
}

void shadow_each(void (*visit)(void *context, uintptr_t address, struct live_block block), void *context) {
    for (uintptr_t high = 0; high < COUNT_OF(branches); high++) {
        struct branch *branch = child_at(&branches[high], 0, false);
        for (uintptr_t low = 0; branch && low < COUNT_OF(branch->leaves); low++) {
            struct leaf *leaf = child_at(&branch->leaves[low], 0, false);
            if (leaf) visit_leaf(leaf, high << BRANCH_BITS | low << LEAF_BITS, visit, context);
        }
    }
}
