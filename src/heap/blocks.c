/* Finds the block that an address lies in. */
#include "heap/walk.h"

#include <sys/param.h>

enum { PAGE_BITS = 10, LONGEST_INDEXED = 16 << PAGE_BITS };

static void describe_file(struct walk *walk, const struct mapping *mapping, struct node *node) {
    node->flags |= mapping->shared_memory ? NODE_SHARED : NODE_FILE;
    /* Each descriptor goes to one mapping of its file. */
    uint32_t *taken = map_slot(&walk->descriptors_taken, mapping->file);
    node->descriptors = *taken < map_get(&walk->heap->open_files, mapping->file);
    *taken += node->descriptors;
}

void blocks_index(struct walk *walk) {
    vec_each(const struct heap_block, block, &walk->heap->blocks) {
        struct node node = {
            .size = block->size, .site = block->site, .born = block->born, .flags = block->pooled ? NODE_POOLED : 0};
        node_id id = graph_add_node(walk->graph, node);
        bool readable = !block->dropped && mappings_cover(&walk->memory, block->address, block->size);
        const struct mapping *mapping = readable ? mappings_find(&walk->memory, block->address) : NULL;
        /* A mapped file holds no pointers of ours, and reading it would fetch it. */
        vec_push(&walk->blocks, (struct block_state){.scan_size = mapping && !mapping->from_file ? block->size : 0});
        if (mapping && mapping->from_file) describe_file(walk, mapping, walk_node(walk, id));

        if (block->size > LONGEST_INDEXED) vec_push(&walk->long_blocks, id);
        uintptr_t last = block->address + MIN(MAX(block->size, (uint64_t)1), (uint64_t)LONGEST_INDEXED) - 1;
        for (uintptr_t page = block->address >> PAGE_BITS; page <= last >> PAGE_BITS; page++) {
            uint32_t *first = map_slot(&walk->first_block_of_page, page);
            if (!*first) *first = id;
        }
    }
}

static bool contains(const struct heap_block *block, uintptr_t address) {
    return address - block->address < block->size || address == block->address;
}

static node_id find_long(const struct walk *walk, uintptr_t address) {
    size_t low = 0;
    for (size_t high = walk->long_blocks.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (walk_block(walk, walk->long_blocks.items[middle])->address <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    node_id id = low ? walk->long_blocks.items[low - 1] : 0;
    return id && contains(walk_block(walk, id), address) ? id : 0;
}

node_id blocks_find(const struct walk *walk, uintptr_t address) {
    const heap_blocks *blocks = &walk->heap->blocks;
    if (!blocks->count || address < blocks->items[0].address || address >> 48) return 0;
    node_id id = map_get(&walk->first_block_of_page, address >> PAGE_BITS);
    for (; id && id <= blocks->count && walk_block(walk, id)->address <= address; id++) {
        if (contains(walk_block(walk, id), address)) return id;
    }
    return find_long(walk, address);
}

node_id blocks_find_start(const struct walk *walk, uintptr_t address) {
    node_id id = blocks_find(walk, address);
    return id && walk_block(walk, id)->address == address ? id : 0;
}

bool blocks_in_arena(const struct walk *walk, uintptr_t address) {
    const heap_blocks *arenas = &walk->heap->arenas;
    size_t low = 0;
    for (size_t high = arenas->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (arenas->items[middle].address <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low && contains(&arenas->items[low - 1], address + sizeof(PyObject) - 1);
}
