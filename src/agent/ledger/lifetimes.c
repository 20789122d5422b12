#include "agent/ledger/lifetimes.h"

#include "agent/ledger/shadow.h"
#include "agent/ledger/tensor_tags.h"
#include "base/text.h"
#include "record/facts.h"

enum { MOST_UNWRITTEN = 4096 };

static __typeof__(recording.lifetimes) *const trace = &recording.lifetimes;

static struct lifetime *find(uintptr_t address) {
    uint32_t index = map_get(&trace->index_at, address);
    return index ? &trace->live.list.items[index - 1] : NULL;
}

uint32_t lifetimes_birth_of(uintptr_t address) { return find(address) ? find(address)->born : 0; }

/* The sites go first. A lost row could be of the one turn in which a tensor is used again. */
static void write_ended(void) {
    char path[PATH_MAX];
    TEXT_SET(path, "%s/%s" LIFETIMES_SUFFIX, agent.folder, recording.name);
    recording_flush();
    if (!RELAXED_GET(agent.on)) return;
    if (recording.write_error || !lifetime_file_append(&trace->ended, !trace->has_file, &recording.writer.buffer, path))
        timeline_set_fact(&agent.timeline, FACT_USES, "their record could not be written");
    trace->has_file = true;
    trace->ended.list.count = 0;
    trace->written_at = recording.samples;
}

/* A block gets its tags after it has been entered. */
static void add_ended(uintptr_t address, struct lifetime life) {
    if (timeline_space(&agent.timeline, life.site) != SPACE_HOST ||
        (shadow_first_large(address, address + 1).tags & TAG_TENSOR))
        life.flags |= MAY_BE_TENSOR;
    vec_push(&trace->ended.list, life);
}

void lifetimes_end(uintptr_t address, uint8_t flags) {
    struct lifetime *life = find(address);
    if (!life) return;
    life->freed = trace->now;
    life->flags |= flags;
    add_ended(address, *life);
    size_t index = (size_t)(life - trace->live.list.items);
    map_remove(&trace->index_at, address);
    *life = vec_pop(&trace->live.list);
    uintptr_t moved = vec_pop(&trace->addresses);
    trace->addresses.items[index] = moved;
    if (moved != address) *map_slot(&trace->index_at, moved) = (uint32_t)index + 1;
    if (trace->ended.list.count >= MOST_UNWRITTEN || trace->written_at != recording.samples) write_ended();
}

bool lifetimes_begin(uintptr_t address, struct lifetime life) {
    lifetimes_end(address, 0);
    if (trace->now == MOST_LIFETIMES) return false;
    life.born = life.used = ++trace->now;
    life.freed = NEVER_FREED;
    life.use_site = life.site;
    /* The first statement after PyTorch's import may come before the safe point at which its library is found. */
    if (this_thread.aligning && !tensor_tags_know_torch()) life.flags |= MAY_BE_TENSOR;
    vec_push(&trace->live.list, life);
    vec_push(&trace->addresses, address);
    *map_slot(&trace->index_at, address) = (uint32_t)trace->addresses.count;
    return true;
}

void lifetimes_use(uintptr_t address, uint32_t site, uint8_t flags) {
    struct lifetime *life = find(address);
    if (!life) return;
    life->used = trace->now;
    life->use_site = site;
    life->flags |= flags;
}

void lifetimes_finish(void) {
    if (!trace->now) return;
    for (size_t i = 0; i < trace->addresses.count; i++) add_ended(trace->addresses.items[i], trace->live.list.items[i]);
    trace->live.list.count = trace->addresses.count = 0;
    map_free(&trace->index_at);
    write_ended();
}
