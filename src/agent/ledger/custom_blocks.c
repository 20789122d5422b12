#include "agent/ledger/custom_blocks.h"

#include <sys/param.h>

#include "agent/ledger/reserves.h"
#include "base/mappings.h"

enum { LARGEST_HEADER = 4096 };

struct custom_block {
    uintptr_t address;
    struct live_block entry;
    uint8_t space;
};

static VEC(struct custom_block) blocks;
static struct map block_at; /* gives an index plus one */

static void remove_block(void *address) {
    uint32_t index = map_get(&block_at, (uintptr_t)address);
    if (!index) return;
    struct custom_block *block = &blocks.items[index - 1];
    ledger_count_free(block->entry);
    reserves_of_others[block->space].allocated -= (int64_t)block->entry.size;
    map_remove(&block_at, block->address);
    *block = vec_pop(&blocks);
    if (index <= blocks.count) *map_slot(&block_at, block->address) = index;
}

static void add_block(void *argument) {
    const struct custom_block *block = argument;
    remove_block((void *)block->address);
    vec_push(&blocks, *block);
    *map_slot(&block_at, block->address) = (uint32_t)blocks.count;
    ledger_adjust(block->entry.site, (int64_t)block->entry.size);
    reserves_of_others[block->space].allocated += (int64_t)block->entry.size;
}

/* No address space is larger than this, so a size beyond it is a mistake. */
bool custom_blocks_is_plausible(const void *start, size_t size) {
    return start && size && !(((uintptr_t)start | size) >> 48);
}

void custom_blocks_allocated(const void *block, struct live_block entry, uint8_t space) {
    agent_locked_briefly(add_block, &(struct custom_block){(uintptr_t)block, entry, space});
}

void custom_blocks_freed(const void *block) { agent_locked_briefly(remove_block, (void *)block); }

static void add_region(void *argument) {
    const struct custom_block *region = argument;
    reserves_of_others[region->space].reserved += (int64_t)region->entry.size;
}

/* The block that a region lies in keeps only what comes before it, such as a link to the next. */
static void trim_enclosing(const char *region) {
    for (const char *start = region - (uintptr_t)region % WORD; region - start <= LARGEST_HEADER; start -= WORD) {
        struct live_block entry = shadow_get((uintptr_t)start);
        if (!entry.site) continue;
        if (entry.size <= (size_t)(region - start)) return;
        ledger_freed(start);
        entry.size = (size_t)(region - start);
        if (entry.size) ledger_enter(start, entry);
        return;
    }
}

void custom_blocks_add_region(const void *start, size_t size, uint8_t space) {
    if (!custom_blocks_is_plausible(start, size)) return;
    trim_enclosing(start);
    agent_locked(add_region, &(struct custom_block){(uintptr_t)start, {.size = size}, space});
}

static void remove_region(void *argument) {
    const struct custom_block *region = argument;
    for (size_t i = blocks.count; i-- > 0;) {
        if (blocks.items[i].address - region->address < region->entry.size)
            remove_block((void *)blocks.items[i].address);
    }
    reserves_of_others[region->space].reserved -= (int64_t)region->entry.size;
}

void custom_blocks_remove_region(const void *start, size_t size, uint8_t space) {
    if (custom_blocks_is_plausible(start, size))
        agent_locked(remove_region, &(struct custom_block){(uintptr_t)start, {.size = size}, space});
}

void custom_blocks_clear(void) {
    blocks.count = 0;
    map_free(&block_at);
    memset(reserves_of_others, 0, sizeof(reserves_of_others));
}

bool custom_blocks_have(uintptr_t address) { return map_get(&block_at, address); }

struct merge {
    void (*visit)(void *, uintptr_t, struct live_block);
    void *context;
    size_t next;
};

static bool is_lower(const void *left, const void *right) {
    return ((const struct custom_block *)left)->address < ((const struct custom_block *)right)->address;
}

static void visit_until(struct merge *merge, uintptr_t address) {
    for (; merge->next < blocks.count && blocks.items[merge->next].address < address; merge->next++)
        merge->visit(merge->context, blocks.items[merge->next].address, blocks.items[merge->next].entry);
}

static void visit_other(void *argument, uintptr_t address, struct live_block block) {
    struct merge *merge = argument;
    visit_until(merge, address);
    if (merge->next < blocks.count) block.size = MIN(block.size, blocks.items[merge->next].address - address);
    if (block.size || merge->next == blocks.count || blocks.items[merge->next].address != address)
        merge->visit(merge->context, address, block);
}

void custom_blocks_each_with_others(void (*visit)(void *context, uintptr_t address, struct live_block block),
                                    void *context) {
    struct merge merge = {visit, context, 0};
    vec_sort(&blocks, is_lower);
    shadow_each(visit_other, &merge);
    visit_until(&merge, UINTPTR_MAX);
}
