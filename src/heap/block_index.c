/* Finds the block that an address lies in, and the Python object that starts there. */
#include "heap/walk.h"

#include <sys/param.h>

/* Further into a block than this, a page has strips only if another block starts in it. */
enum { LONGEST_INDEXED = 4 << PAGE_BITS, PAGE_BYTES = 1 << PAGE_BITS, CELL_WORDS = (1 << CELL_BITS) / WORD };

/* The strips of a page that is known to have no block. */
#define NO_BLOCKS UINT32_MAX

static size_t place_in(uintptr_t address, int outer_bits, int inner_bits) {
    return (address & (((uintptr_t)1 << outer_bits) - 1)) >> inner_bits;
}

static inline const struct realm *realm_at(const struct walk *walk, uintptr_t address) {
    return &walk->realms.items[walk->realm_at.items[place_in(address, USER_SPACE_BITS, REALM_BITS)]];
}

static inline struct page page_at(const struct walk *walk, uintptr_t address) {
    uint32_t region = realm_at(walk, address)->regions[place_in(address, REALM_BITS, REGION_BITS)];
    return walk->regions.items[region].pages[place_in(address, REGION_BITS, PAGE_BITS)];
}

static struct realm *add_realm(struct walk *walk, uintptr_t address) {
    uint32_t *realm = &walk->realm_at.items[place_in(address, USER_SPACE_BITS, REALM_BITS)];
    if (!*realm) {
        *realm = (uint32_t)walk->realms.count;
        vec_resize(&walk->realms, walk->realms.count + 1);
    }
    return &walk->realms.items[*realm];
}

static struct page *add_page(struct walk *walk, uintptr_t address) {
    uint32_t *region = &add_realm(walk, address)->regions[place_in(address, REALM_BITS, REGION_BITS)];
    if (!*region) {
        *region = (uint32_t)walk->regions.count;
        vec_resize(&walk->regions, walk->regions.count + 1);
    }
    return &walk->regions.items[*region].pages[place_in(address, REGION_BITS, PAGE_BITS)];
}

static uintptr_t end_of(const struct heap_block *block) { return block->address + MAX(block->size, (uint64_t)1); }

static bool contains(const struct heap_block *block, uintptr_t address) {
    return address >= block->address && address < end_of(block);
}

/* The last of the blocks that start at or before the address, or the first if none does. */
static const struct heap_block *nearest_below(const heap_blocks *list, uintptr_t address) {
    const struct heap_block *nearest = list->items;
    for (size_t left = list->count; left > 1; left -= left / 2)
        nearest = nearest[left / 2].address <= address ? nearest + left / 2 : nearest;
    return nearest;
}

static node_id find_long(const struct walk *walk, uintptr_t address) {
    if (!realm_at(walk, address)->has_long_block[place_in(address, REALM_BITS, REGION_BITS)]) return 0;
    const struct heap_block *block = nearest_below(&walk->long_blocks, address);
    return contains(block, address) ? walk->long_nodes.items[block - walk->long_blocks.items] : 0;
}

/* No block before `id` ends in the page or after it. */
static void add_strips(struct walk *walk, uintptr_t page, node_id id) {
    add_page(walk, page)->strips = (uint32_t)walk->strips.count;
    vec_resize(&walk->strips, walk->strips.count + 1);
    struct page_strips *strips = vec_last(&walk->strips);
    for (size_t i = 0; i < COUNT_OF(strips->first); i++) {
        while (id <= walk->heap->blocks.count && end_of(walk_block(walk, id)) <= page + (i << STRIP_BITS)) id++;
        strips->first[i] = id;
    }
}

static void add_long(struct walk *walk, node_id id) {
    const struct heap_block *block = walk_block(walk, id);
    vec_push(&walk->long_blocks, *block);
    vec_push(&walk->long_nodes, id);
    for (uintptr_t at = block->address >> REGION_BITS << REGION_BITS; at < end_of(block); at += 1 << REGION_BITS)
        add_realm(walk, at)->has_long_block[place_in(at, REALM_BITS, REGION_BITS)] = true;
}

static void index_pages(struct walk *walk) {
    vec_resize(&walk->realm_at, 1 << (USER_SPACE_BITS - REALM_BITS));
    vec_resize(&walk->realms, 1);
    vec_resize(&walk->regions, 1);
    vec_resize(&walk->strips, 1);
    vec_resize(&walk->cells, 1);
    uintptr_t page = 0; /* the first that has no strips yet */
    for (node_id id = 1; id <= walk->blocks.count; id++) {
        const struct heap_block *block = walk_block(walk, id);
        if (block->size > LONGEST_INDEXED) add_long(walk, id);
        uintptr_t end = MIN(end_of(block), block->address + LONGEST_INDEXED);
        for (page = MAX(page, block->address / PAGE_BYTES * PAGE_BYTES); page < end; page += PAGE_BYTES)
            add_strips(walk, page, id - (id > 1));
    }
    /* Most pointers lead to small objects that were never tracked. */
    vec_each(const struct heap_block, arena, &walk->heap->arenas) {
        for (page = roundup(arena->address, PAGE_BYTES); page < end_of(arena); page += PAGE_BYTES) {
            if (!page_at(walk, page).strips && !find_long(walk, page)) add_page(walk, page)->strips = NO_BLOCKS;
        }
    }
}

static void describe_file(struct walk *walk, const struct mapping *mapping, struct node *node) {
    node->flags |= mapping->shared_memory ? NODE_SHARED : NODE_FILE;
    /* Each descriptor goes to one mapping of its file. */
    uint32_t *taken = map_slot(&walk->descriptors_taken, mapping->file);
    node->descriptors = *taken < map_get(&walk->heap->open_files, mapping->file);
    *taken += node->descriptors;
}

void blocks_index(struct walk *walk) {
    const struct mapping *latest = NULL;
    vec_each(const struct heap_block, block, &walk->heap->blocks) {
        struct node node = {
            .size = block->size, .site = block->site, .born = block->born, .flags = block->pooled ? NODE_POOLED : 0};
        node_id id = graph_add_node(walk->graph, node);
        if (!latest || end_of(block) > latest->end) {
            bool covered = mappings_cover(&walk->memory, block->address, block->size);
            latest = covered ? mappings_find(&walk->memory, block->address) : NULL;
        }
        const struct mapping *mapping = block->dropped ? NULL : latest;
        /* A mapped file holds no pointers of ours, and reading it would fetch it. */
        vec_push(&walk->blocks, (struct block_state){.scan_size = mapping && !mapping->from_file ? block->size : 0});
        if (mapping && mapping->from_file) describe_file(walk, mapping, walk_node(walk, id));
    }
    index_pages(walk);
}

node_id blocks_find(const struct walk *walk, uintptr_t address) {
    const heap_blocks *blocks = &walk->heap->blocks;
    if (address >> USER_SPACE_BITS) return 0;
    uint32_t strips = page_at(walk, address).strips;
    if (strips == NO_BLOCKS) return 0;
    if (!strips) return find_long(walk, address);
    node_id id = walk->strips.items[strips].first[place_in(address, PAGE_BITS, STRIP_BITS)];
    for (; id <= blocks->count && walk_block(walk, id)->address <= address; id++) {
        if (address < end_of(walk_block(walk, id))) return id;
    }
    return 0;
}

node_id blocks_find_start(const struct walk *walk, uintptr_t address) {
    node_id id = blocks_find(walk, address);
    return id && walk_block(walk, id)->address == address ? id : 0;
}

bool blocks_in_arena(const struct walk *walk, uintptr_t address) {
    if (!walk->heap->arenas.count) return false;
    const struct heap_block *arena = nearest_below(&walk->heap->arenas, address);
    return arena->address <= address && contains(arena, address + 2 * WORD - 1);
}

static inline uint32_t *cell_at(const struct walk *walk, uintptr_t address) {
    return &walk->cells.items[page_at(walk, address).cells].objects[place_in(address, PAGE_BITS, CELL_BITS)];
}

node_id blocks_find_object(const struct walk *walk, uintptr_t address) {
    const uint32_t *cell = cell_at(walk, address);
    if (!*cell || address % WORD || address >> USER_SPACE_BITS) return 0;
    return *cell % CELL_WORDS == address / WORD % CELL_WORDS ? *cell / CELL_WORDS : map_get(&walk->crowded, address);
}

void blocks_fetch_object(const struct walk *walk, uintptr_t word) {
    if (word < MIB || word >> USER_SPACE_BITS) return;
    __builtin_prefetch((const void *)word);
    __builtin_prefetch(cell_at(walk, word));
}

void blocks_note_object(struct walk *walk, uintptr_t address, node_id id) {
    struct page *page = add_page(walk, address);
    if (!page->cells) {
        page->cells = (uint32_t)walk->cells.count;
        vec_resize(&walk->cells, walk->cells.count + 1);
    }
    uint32_t *cell = cell_at(walk, address);
    if (*cell) {
        *map_slot(&walk->crowded, address) = id;
    } else {
        *cell = id * CELL_WORDS + address / WORD % CELL_WORDS;
    }
}
