/* Which nodes have memory of their own where no hook sees blocks. Every object of a library points into its allocator's
 * arenas, so a node counts only if it leads to a stretch of them that no node before it has led to. */
#include "heap/walk.h"

/* The library's own objects may lie in between, as Polars' do. Their sizes are not known, so only their starts are
 * read. */
enum { STRETCH_BITS = 15, WORDS_READ = 16, MOST_READ = 128 };

static bool is_among(const uintptr_t *words, size_t count, uintptr_t word) {
    while (count && words[count - 1] != word) count--;
    return count > 0;
}

/* It takes only one, since the rest may be those of its neighbours. */
static bool takes_new_stretch(struct walk *walk, uintptr_t word) {
    uintptr_t queue[MOST_READ] = {word};
    size_t count = 1;
    for (size_t next = 0; next < count; next++) {
        uintptr_t target = queue[next];
        if (!(*map_slot(&walk->untracked_stretches, target >> STRETCH_BITS))++) return true;
        if (target % WORD || !mappings_cover(&walk->memory, target, WORDS_READ * WORD)) continue;
        for (size_t i = 0; i < WORDS_READ && count < MOST_READ; i++) {
            uintptr_t inner = word_at(target + i * WORD);
            if (spans_touch(walk->heap->untracked, inner, 1) && !is_among(queue, count, inner)) queue[count++] = inner;
        }
    }
    return false;
}

/* An arena that is a node itself has the allocator's own tables, which lead everywhere. */
void untracked_follow(struct walk *walk, node_id from, uintptr_t word) {
    if (from <= walk->blocks.count && walk_block(walk, from)->reserved) return;
    struct node *node = walk_node(walk, from);
    if (!(node->flags & NODE_POINTS_OUT) && takes_new_stretch(walk, word)) node->flags |= NODE_POINTS_OUT;
}
