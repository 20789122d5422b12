#include "foreign/cpython/cpython.h"

#include "agent/alloc/tracking.h"

#include <sys/param.h>

#include "agent/alloc/pymalloc.h"
#include "agent/ledger/sites.h"
#include "agent/steps/turns.h"
#include "record/facts.h"

/* The arena allocator also serves the stack of frames, in smaller pieces. */
enum { LARGEST_POOLED = 512, SIZE_CLASS = 16, SMALLEST_ARENA = 256 * 1024 };

static struct domain {
    PyMemAllocatorDomain id;
    PyMemAllocatorEx next;
    bool hooked;
} domains[] = {{.id = PYMEM_DOMAIN_MEM}, {.id = PYMEM_DOMAIN_OBJ}};

static PyObjectArenaAllocator next_arenas;
static bool window_open;
static uint64_t events;

/* A pool starts with its header, so no object has the address of its arena. */
static void *allocate_arena(void *context, size_t size) {
    bool was_busy = this_thread.busy;
    this_thread.busy = true;
    void *arena = next_arenas.alloc(context, size);
    if (arena && size >= SMALLEST_ARENA && RELAXED_GET(agent.on))
        ledger_enter(arena, (struct live_block){size, SITE_ARENAS, 0});
    this_thread.busy = was_busy;
    return arena;
}

static void free_arena(void *context, void *arena, size_t size) {
    ledger_freed(arena);
    this_thread.frees++;
    next_arenas.free(context, arena, size);
}

void pymalloc_watch_arenas(void) {
    if (next_arenas.alloc) return;
    PyObject_GetArenaAllocator(&next_arenas);
    PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){next_arenas.ctx, allocate_arena, free_arena});
}

static inline bool tracking(void) { return window_open && RELAXED_GET(agent.on) && !this_thread.busy; }

/* What is too large for a pool, or was once, goes to malloc, whose hook has entered it already. */
static void *track(void *block, size_t size, size_t kept) {
    if (!block || size > LARGEST_POOLED || shadow_get((uintptr_t)block).site) return block;
    size_t whole = roundup(shadow_padded(size), SIZE_CLASS);
    if (kept < whole) memset((char *)block + kept, 0, whole - kept);
    this_thread.busy = true;
    if (tracking_enter(block, whole, true)) RELAXED_ADD(events, 1);
    this_thread.busy = false;
    return block;
}

static void count_older(const void *block) { ledger_adjust(SITE_OLDER_OBJECTS, -(int64_t)cpython_pooled_size(block)); }

/* After a late start, an unknown block may be malloc's and have no pool. Returns whether that is in doubt. */
static bool untrack(void *block) {
    struct live_block entry = shadow_get((uintptr_t)block);
    if (sites_is_pooled(entry.site)) ledger_freed(block);
    if (!entry.site && !agent.late) count_older(block);
    return !entry.site && agent.late;
}

static WHOLE void *hook_malloc(void *context, size_t size) {
    const PyMemAllocatorEx *next = context;
    return tracking() ? track(next->malloc(next->ctx, shadow_padded(size)), size, 0) : next->malloc(next->ctx, size);
}

static void *hook_calloc(void *context, size_t count, size_t size) {
    const PyMemAllocatorEx *next = context;
    /* Python has already checked that the product does not overflow. */
    return tracking() ? track(next->calloc(next->ctx, 1, shadow_padded(count * size)), count * size, 0)
                      : next->calloc(next->ctx, count, size);
}

static void *hook_realloc(void *context, void *block, size_t size) {
    const PyMemAllocatorEx *next = context;
    if (!block) return hook_malloc(context, size);
    if (!tracking()) return next->realloc(next->ctx, block, size);
    untrack(block);
    this_thread.resizing = true;
    block = track(next->realloc(next->ctx, block, shadow_padded(size)), size, size);
    this_thread.resizing = false;
    return block;
}

static WHOLE void hook_free(void *context, void *block) {
    const PyMemAllocatorEx *next = context;
    bool in_doubt = block && window_open && RELAXED_GET(agent.on) && untrack(block) && !this_thread.busy;
    uint8_t frees = this_thread.frees;
    next->free(next->ctx, block);
    /* It went to neither malloc nor the arena's owner, so its pool is still there. */
    if (in_doubt && frees == this_thread.frees && RELAXED_GET(agent.on)) count_older(block);
}

/* Another tool, such as tracemalloc, may have put its hooks on top. Ours then stay in line, and pass calls on. */
static void set_hooks(struct domain *domain, bool wanted) {
    PyMemAllocatorEx present;
    PyMem_GetAllocator(domain->id, &present);
    if (wanted && !domain->hooked) {
        domain->next = present;
        PyMem_SetAllocator(domain->id,
                           &(PyMemAllocatorEx){&domain->next, hook_malloc, hook_calloc, hook_realloc, hook_free});
        domain->hooked = true;
    } else if (!wanted && present.malloc == hook_malloc) {
        PyMem_SetAllocator(domain->id, &domain->next);
        domain->hooked = false;
    }
}

static void forget(void *context, uintptr_t address, struct live_block entry) {
    (void)context;
    if (sites_is_pooled(entry.site)) ledger_adjust(entry.site, -(int64_t)shadow_take(address).size);
}

void pymalloc_set_window(bool open) {
    if (open == window_open) return;
    if (open && !domains[0].hooked && !cpython_uses_pymalloc()) {
        recording_set_fact(FACT_SMALL_OBJECTS, "not tracked");
        return;
    }
    RELAXED_SET(window_open, open);
    RELAXED_SET(events, 0);
    for (size_t i = 0; i < COUNT_OF(domains); i++) set_hooks(&domains[i], open);
    if (open) return;
    shadow_each(forget, NULL);
    turns_expect_fewer_events();
}

bool pymalloc_window_is_open(void) { return RELAXED_GET(window_open); }

uint64_t pymalloc_events(void) { return RELAXED_GET(events); }
