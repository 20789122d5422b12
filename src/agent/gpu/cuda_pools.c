#include "agent/gpu/cuda_pools.h"

#include "agent/core/got_hooks.h"
#include "agent/core/safe_point.h"
#include "agent/ledger/reserves.h"
#include "agent/stacks/stacks.h"
#include "agent/steps/scopes.h"
#include "base/hash.h"
#include "base/text.h"
#include "foreign/cuda/cuda.h"
#include "record/facts.h"

struct pool {
    uint32_t key;
    uint32_t outer; /* the key of the pool that its thread was filling before */
    uint32_t site;
    uint32_t failed_at;
    struct pool_id id;
    void *allocator;
    pthread_t thread;
    const void *stream; /* while that captures */
    int64_t reserved;
    int64_t unused; /* the part of that which is not allocated */
    uint8_t space;
    bool open;
    bool captured; /* since its latest begin */
    bool failed;
};

static struct {
    void (*begin)(void *, int8_t, struct pool_id, void *);
    void (*end)(void *, int8_t, struct pool_id);
    void (*release)(void *, int8_t, struct pool_id);
    int (*begin_capture)(void *, int);
    int (*end_capture)(void *, void *);
} next;

static VEC(struct pool) pools;
static struct map pool_of_key;  /* gives an index plus one */
static struct map key_of_block; /* a segment is there too, under its address plus one */
static struct map kibibytes_of_segment;
static uint32_t capturing; /* the key of the latest capture, which autograd's threads fill too */
static unsigned open_count;
static _Thread_local uint32_t filling __attribute__((tls_model("initial-exec")));

/* What a hook tells the code under the lock, and the pool as that leaves it. */
struct event {
    struct pool pool;
    const void *address;
    int64_t size;
};

static struct pool *find(uint32_t key) {
    uint32_t index = map_get(&pool_of_key, key);
    return index ? &pools.items[index - 1] : NULL;
}

static struct event event_for(int8_t device, struct pool_id id) {
    uint32_t key = (uint32_t)hash_mix(hash_pair(id.of_graph, id.of_user), (uint64_t)device) | 1;
    return (struct event){.pool = {.key = key, .id = id, .space = space_of_cuda(device)}};
}

static void add_unused(struct pool *pool, int64_t bytes) {
    pool->unused += bytes;
    reserves_of_torch[pool->space].in_pools += bytes;
}

static struct scope scope_of(const struct pool *pool, enum scope_sort sort) {
    return (struct scope){
        .sort = sort, .name = "CUDA graph capture", .key = pool->key, .space = pool->space, .site = pool->site};
}

static void begin_scope(const struct pool *pool, enum scope_sort sort, bool overdue) {
    char label[64];
    TEXT_SET(label, "pool (%lu, %lu)", pool->id.of_graph, pool->id.of_user);
    struct scope scope = scope_of(pool, sort);
    scope.label = label;
    scopes_begin(scope);
    if (overdue) scopes_expect_end(scope);
}

static void open_pool(void *argument) {
    const struct event *event = argument;
    if (!find(event->pool.key)) {
        vec_push(&pools, event->pool);
        *map_slot(&pool_of_key, event->pool.key) = (uint32_t)pools.count;
    }
    struct pool *pool = find(event->pool.key);
    pool->site = event->pool.site;
    pool->thread = pthread_self();
    pool->open = true;
    pool->captured = pool->failed = false;
    pool->outer = filling;
    filling = pool->key;
    open_count++;
}

static void stop_filling(struct pool *pool) {
    if (filling == pool->key) filling = pool->outer;
    if (capturing == pool->key) capturing = 0;
    pool->stream = NULL;
}

/* A pool lasts as long as its segments, which outlive its release while any block of theirs is in use. */
static void forget_if_empty(struct pool *pool) {
    if (pool->open || pool->reserved > 0) return;
    add_unused(pool, -pool->unused);
    map_remove(&pool_of_key, pool->key);
    *pool = vec_pop(&pools);
    if (pool < pools.items + pools.count) *map_slot(&pool_of_key, pool->key) = (uint32_t)(pool - pools.items) + 1;
}

static void close_pool(void *argument) {
    struct event *event = argument;
    struct pool *pool = find(event->pool.key);
    if (!pool || !pool->open) return;
    stop_filling(pool);
    pool->open = false;
    open_count--;
    event->pool = *pool;
    forget_if_empty(pool);
}

/* These three may throw, and then nothing has changed. */
static void hook_begin(void *allocator, int8_t device, struct pool_id id, void *filter) {
    next.begin(allocator, device, id, filter);
    if (!agent_enter_if_on()) return;
    struct event event = event_for(device, id);
    event.pool.allocator = allocator;
    event.pool.site = stacks_current(SIZE_MAX)->site;
    agent_locked(open_pool, &event);
    agent_leave();
}

static void hook_end(void *allocator, int8_t device, struct pool_id id) {
    next.end(allocator, device, id);
    struct event event = event_for(device, id);
    agent_locked(close_pool, &event);
    scopes_end(scope_of(&event.pool, SCOPE_CAPTURE));
    if (event.pool.failed) begin_scope(&event.pool, SCOPE_POOL, true);
}

static void hook_release(void *allocator, int8_t device, struct pool_id id) {
    next.release(allocator, device, id);
    struct event event = event_for(device, id);
    scopes_end(scope_of(&event.pool, SCOPE_POOL));
}

static void start_capture(void *argument) {
    struct event *event = argument;
    struct pool *pool = find(filling);
    if (!pool || pool->captured) return;
    pool->captured = true;
    pool->stream = event->address;
    capturing = pool->key;
    event->pool = *pool;
}

static void finish_capture(void *argument) {
    struct event *event = argument;
    vec_each(struct pool, pool, &pools) {
        if (!pool->open || !pool->captured || pool->stream != event->address || pool->failed) continue;
        pool->failed = event->pool.failed;
        pool->failed_at = recording_birth();
        stop_filling(pool);
        event->pool = *pool;
    }
}

static void see_capture_over(const void *stream, int result) {
    struct event event = {.address = stream, .pool.failed = result != 0};
    agent_locked(finish_capture, &event);
    if (event.pool.key) scopes_expect_end(scope_of(&event.pool, SCOPE_CAPTURE));
    if (result && agent.contains) safe_point_request(WANT_REPAIR);
    if (result && !next.end) recording_set_fact(FACT_UNSEEN_CAPTURE, "failed");
}

static int hook_begin_capture(void *stream, int mode) {
    int result = next.begin_capture(stream, mode);
    struct event event = {.address = stream};
    agent_locked(start_capture, &event);
    if (event.pool.key) begin_scope(&event.pool, SCOPE_CAPTURE, false);
    if (result && event.pool.key) see_capture_over(stream, result);
    return result;
}

static int hook_end_capture(void *stream, void *graph) {
    int result = next.end_capture(stream, graph);
    if (result != CUDA_CAPTURE_UNMATCHED && result != CUDA_CAPTURE_WRONG_THREAD) see_capture_over(stream, result);
    return result;
}

void cuda_pools_watch_streams(void) {
    static const struct got_hook hooks[] = {
        GOT_HOOK("cudaStreamBeginCapture", hook_begin_capture, next.begin_capture, "/libtorch_cuda"),
        GOT_HOOK("cudaStreamEndCapture", hook_end_capture, next.end_capture, "/libtorch_cuda"),
    };
    static struct got_hook_set set = {.hooks = hooks, .count = COUNT_OF(hooks)};
    got_hooks_patch(&set);
}

/* An end that is seen with no begin does nothing, so the begin goes in last. */
bool cuda_pools_watch_allocator(void **vtable, struct pool_slots slots) {
    *(void **)&next.begin = vtable[slots.begin];
    *(void **)&next.end = vtable[slots.end];
    *(void **)&next.release = vtable[slots.release];
    return got_hooks_write(&vtable[slots.release], (void *)hook_release) &&
           got_hooks_write(&vtable[slots.end], (void *)hook_end) &&
           got_hooks_write(&vtable[slots.begin], (void *)hook_begin);
}

static void find_capture(void *found) {
    vec_each(const struct pool, pool, &pools) *(bool *)found |= pool->open && pool->captured && !pool->failed;
}

bool cuda_pools_are_capturing(void) {
    bool found = false;
    if (cuda_pools_are_open()) agent_locked(find_capture, &found);
    return found;
}

bool cuda_pools_are_open(void) { return RELAXED_GET(open_count) > 0; }

/* Another thread may be between its stream's end and its pool's. */
static void find_abandoned(void *argument) {
    struct event *event = argument;
    event->pool.key = 0;
    vec_each(const struct pool, pool, &pools) {
        if (pool->open && pool->failed && (pool->thread == pthread_self() || recording_birth() > pool->failed_at + 1))
            event->pool = *pool;
    }
}

size_t cuda_pools_repair(void) {
    size_t count = 0;
    for (struct event event; cuda_pools_are_open() && agent_locked(find_abandoned, &event) && event.pool.key; count++) {
        int8_t device = (int8_t)(event.pool.space - SPACE_FIRST_CUDA);
        scopes_take_over(scope_of(&event.pool, SCOPE_CAPTURE));
        hook_end(event.pool.allocator, device, event.pool.id);
        hook_release(event.pool.allocator, device, event.pool.id);
    }
    return count;
}

void cuda_pools_clear(void) {
    pools.count = open_count = capturing = 0;
    map_free(&pool_of_key);
    map_free(&key_of_block);
    map_free(&kibibytes_of_segment);
    memset(reserves_of_torch, 0, sizeof(reserves_of_torch));
}

static struct pool *open_pool_for(const struct event *event) {
    struct pool *pool = find(event->pool.key);
    return pool && pool->open && pool->space == event->pool.space ? pool : NULL;
}

static void add_block(void *argument) {
    const struct event *event = argument;
    struct pool *pool = open_pool_for(event);
    if (!pool) return;
    *map_slot(&key_of_block, (uintptr_t)event->address) = pool->key;
    add_unused(pool, -event->size);
}

static void add_segment(void *argument) {
    const struct event *event = argument;
    struct pool *pool = open_pool_for(event);
    if (!pool) return;
    *map_slot(&key_of_block, (uintptr_t)event->address + 1) = pool->key;
    *map_slot(&kibibytes_of_segment, (uintptr_t)event->address) = (uint32_t)(event->size / (int64_t)KIB);
    pool->reserved += event->size;
    add_unused(pool, event->size);
    reserves_of_torch[pool->space].pool_site = pool->site;
}

void cuda_pools_see_block(const void *start, int64_t size, uint8_t space, bool is_segment) {
    uint32_t key = this_thread.serves_backward ? RELAXED_GET(capturing) : filling;
    if (key)
        agent_locked_briefly(is_segment ? add_segment : add_block,
                             &(struct event){{.key = key, .space = space}, start, size});
}

static struct pool *take_owner(uintptr_t address) {
    struct pool *pool = find(map_get(&key_of_block, address));
    map_remove(&key_of_block, address);
    return pool;
}

static void remove_block(void *argument) {
    const struct event *event = argument;
    struct pool *pool = take_owner((uintptr_t)event->address);
    if (pool) add_unused(pool, event->size);
}

/* An expandable segment is mapped piece by piece, and may be unmapped many at once. */
static void remove_segments(void *argument) {
    const struct event *event = argument;
    uintptr_t start = (uintptr_t)event->address;
    for (uintptr_t at = start;
         map_get(&kibibytes_of_segment, at) && (at == start || at < start + (uintptr_t)event->size);) {
        int64_t size = (int64_t)(map_get(&kibibytes_of_segment, at) * KIB);
        struct pool *pool = take_owner(at + 1);
        map_remove(&kibibytes_of_segment, at);
        at += (uintptr_t)size;
        if (!pool) continue;
        pool->reserved -= size;
        add_unused(pool, -size);
        forget_if_empty(pool);
    }
}

void cuda_pools_see_free(const void *start, int64_t size, bool is_segment) {
    if (RELAXED_GET(key_of_block.count))
        agent_locked_briefly(is_segment ? remove_segments : remove_block,
                             &(struct event){.address = start, .size = size});
}
