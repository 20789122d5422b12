#include "foreign/cpython/cpython.h"

#include "agent/alloc/tracking.h"

#include <sys/param.h>

#include "agent/alloc/pymalloc.h"
#include "agent/core/safe_point.h"
#include "agent/ledger/sites.h"
#include "agent/ledger/steady_sites.h"
#include "agent/stacks/stacks.h"
#include "agent/steps/turns.h"
#include "record/facts.h"

/* The arena allocator also serves the stack of frames, in smaller pieces. */
enum { LARGEST_POOLED = 512, SIZE_CLASS = 16, SMALLEST_ARENA = 256 * 1024, MOST_ARENAS = 1 << 15 };

static struct domain {
    PyMemAllocatorDomain id;
    PyMemAllocatorEx next;
    bool hooked;
} domains[] = {{.id = PYMEM_DOMAIN_MEM}, {.id = PYMEM_DOMAIN_OBJ}};

static PyObjectArenaAllocator next_arenas;
static bool window_open;
static uint64_t events;

/* Those of the main interpreter, which its GIL guards. All have one size. */
static struct {
    uintptr_t addresses[MOST_ARENAS];
    size_t count;
    size_t most;
    size_t size;
} arenas;

static bool is_main_interpreter(void) {
    const PyInterpreterState *newest = PyInterpreterState_Head();
    return !newest || newest == PyInterpreterState_Main();
}

/* A loop that makes only small objects has no ticks while they are not tracked, so a new arena asks for a review. */
static void list_arena(const void *arena, size_t size) {
    if (!is_main_interpreter() || arenas.count == MOST_ARENAS || (arenas.size && size != arenas.size)) return;
    arenas.addresses[arenas.count++] = (uintptr_t)arena;
    arenas.size = size;
    if (arenas.count > arenas.most && !window_open && RELAXED_GET(agent.on) && RELAXED_GET(recording.followed_clock))
        safe_point_request(WANT_REVIEW);
    arenas.most = MAX(arenas.most, arenas.count);
}

/* Once there is a second interpreter, the list is not kept up, and so is of no more use. */
static void unlist_arena(const void *arena) {
    if (!is_main_interpreter()) RELAXED_SET(arenas.count, 0);
    for (size_t i = RELAXED_GET(arenas.count); i-- > 0;) {
        if (arenas.addresses[i] != (uintptr_t)arena) continue;
        arenas.addresses[i] = arenas.addresses[--arenas.count];
        return;
    }
}

static int64_t measure_arenas(void) {
    int64_t bytes = arenas.count ? -cpython_spare_tuple_bytes() : 0;
    for (size_t i = 0; i < arenas.count; i++) bytes += cpython_arena_use(arenas.addresses[i], arenas.size);
    return bytes;
}

/* A pool starts with its header, so no object has the address of its arena. */
static void *allocate_arena(void *context, size_t size) {
    bool was_busy = this_thread.busy;
    this_thread.busy = true;
    void *arena = next_arenas.alloc(context, size);
    if (arena && size >= SMALLEST_ARENA && RELAXED_GET(agent.on))
        ledger_enter(arena, (struct live_block){size, SITE_ARENAS, 0});
    if (arena && size >= SMALLEST_ARENA) list_arena(arena, size);
    this_thread.busy = was_busy;
    return arena;
}

static void free_arena(void *context, void *arena, size_t size) {
    ledger_freed(arena);
    if (size >= SMALLEST_ARENA) unlist_arena(arena);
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
    if (tracking_enter_plainly(block, whole, true) || tracking_enter(block, whole, true)) RELAXED_ADD(events, 1);
    this_thread.busy = false;
    return block;
}

static void count_older(const void *block) { ledger_adjust(SITE_OLDER_OBJECTS, -(int64_t)cpython_pooled_size(block)); }

/* Where the ledger lacks some of malloc's blocks, an unknown one may have no pool. Returns whether that is in doubt. */
static bool untrack(void *block) {
    struct live_block entry = shadow_get((uintptr_t)block);
    if (sites_is_pooled(entry.site) && (this_thread.busy || !ledger_freed_plainly(block))) ledger_freed(block);
    bool is_pooled = !agent.late && !RELAXED_GET(steady_sites_have_skipped);
    if (!entry.site && is_pooled) count_older(block);
    return !entry.site && !is_pooled;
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

static void move_window(bool open) {
    RELAXED_SET(window_open, open);
    RELAXED_SET(events, 0);
    for (size_t i = 0; i < COUNT_OF(domains); i++) set_hooks(&domains[i], open);
    if (open) return;
    turns_expect_fewer_events();
    stacks_doubt_all();
}

void pymalloc_set_window(bool open) {
    if (open == window_open) return;
    if (open && !domains[0].hooked && !cpython_uses_pymalloc()) {
        recording_set_fact(FACT_SMALL_OBJECTS, "not tracked");
        return;
    }
    move_window(open);
    if (open) return;
    shadow_each(forget, NULL);
    for (size_t i = 0; i < arenas.count; i++)
        shadow_release_small(arenas.addresses[i], arenas.addresses[i] + arenas.size);
}

void pymalloc_drop_window(void) {
    if (window_open) move_window(false);
}

struct window pymalloc_window(void) {
    return (struct window){window_open, RELAXED_GET(events), (int64_t)(arenas.most * arenas.size), measure_arenas};
}
