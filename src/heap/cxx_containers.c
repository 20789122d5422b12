/* libstdc++'s containers leave the pointers of their former items in place, where they would look like holders. */
#include "heap/walk.h"

#include <sys/param.h>

static node_id plain_block(const struct walk *walk, uintptr_t start, uintptr_t end) {
    node_id id = end > start && end - start <= UINT32_MAX ? blocks_find_start(walk, start) : 0;
    size_t slack = id && walk_block(walk, id)->older ? 3 * WORD : 0;
    return id && walk_block(walk, id)->size - (end - start) <= slack && walk_node(walk, id)->role == ROLE_BLOCK ? id
                                                                                                                : 0;
}

static void use_from(const struct walk *walk, node_id id, uintptr_t start) {
    walk_state(walk, id)->scan_start = (uint32_t)(start - walk_block(walk, id)->address);
}

static void use_until(const struct walk *walk, node_id id, uintptr_t end) {
    walk_state(walk, id)->scan_size = MIN(walk_state(walk, id)->scan_size, end - walk_block(walk, id)->address);
}

/* A deque's iterator that stands at the start of a piece reads like an empty vector. Its fourth word gives it away. */
static bool is_deque_iterator(const struct walk *walk, const uintptr_t *words, const uintptr_t *end) {
    return end - words > 3 && words[3] % WORD == 0 && mappings_cover(&walk->memory, words[3], WORD) &&
           word_at(words[3]) == words[0];
}

/* A std::vector is three words: the start of its block, the end of its items and the end of the block. */
static void trim_vector(const struct walk *walk, const uintptr_t *words, const uintptr_t *end) {
    /* One branch, which is seldom taken, is cheaper than three that may go either way. */
    bool in_order = (words[0] != 0) & (words[1] - words[0] < words[2] - words[0]) & (words[2] - words[0] <= UINT32_MAX);
    node_id items = in_order ? plain_block(walk, words[0], words[2]) : 0;
    if (items && !is_deque_iterator(walk, words, end)) use_until(walk, items, words[1]);
}

struct deque {
    uintptr_t table; /* of its pieces */
    uintptr_t table_length;
    struct deque_end {
        uintptr_t item, piece, piece_end, table_entry;
    } first, last;
};

static node_id piece_at(const struct walk *walk, const struct deque *deque, const struct deque_end *end) {
    size_t size = end->piece_end - end->piece;
    if ((end->item - end->piece >= size) | (size > UINT32_MAX) | !end->piece) return 0;
    if (end->table_entry % WORD || (end->table_entry - deque->table) / WORD >= deque->table_length) return 0;
    return plain_block(walk, end->piece, end->piece_end);
}

static void trim_deque(const struct walk *walk, const struct deque *deque) {
    node_id first = piece_at(walk, deque, &deque->first);
    node_id last = first ? piece_at(walk, deque, &deque->last) : 0;
    node_id table = last ? plain_block(walk, deque->table, deque->table + deque->table_length * WORD) : 0;
    if (!table) return;
    use_from(walk, first, deque->first.item);
    use_until(walk, last, deque->last.item);
    use_from(walk, table, deque->first.table_entry);
    use_until(walk, table, deque->last.table_entry + WORD);
}

void containers_trim(struct walk *walk, const void *argument) {
    node_id id = *(const node_id *)argument;
    uintptr_t start = walk_block(walk, id)->address;
    uintptr_t end = start + MIN(walk_state(walk, id)->scan_size, (uint64_t)LARGEST_PLAIN_SCAN);
    for (uintptr_t at = start; at + 3 * WORD <= end; at += WORD) {
        trim_vector(walk, (const uintptr_t *)at, (const uintptr_t *)end);
        if (at + sizeof(struct deque) <= end) trim_deque(walk, (const struct deque *)at);
    }
}
