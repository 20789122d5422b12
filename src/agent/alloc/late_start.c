#include "agent/ledger/custom_blocks.h"

#include "agent/alloc/malloc_hooks.h"
#include "agent/core/import_hooks.h"
#include "agent/api/c_api.h"
#include "agent/alloc/pymalloc.h"
#include "agent/alloc/late_start.h"
#include "agent/alloc/other_allocators.h"
#include "agent/ledger/sites.h"
#include "foreign/glibc/glibc.h"
#include "record/facts.h"

/* As in the preloaded library, calls go through a table, from which the agent can take its hooks at any moment. */
static struct allocator table;
static struct allocator real;

static void *late_malloc(size_t size) { return table.malloc(size); }
static void *late_calloc(size_t count, size_t size) { return table.calloc(count, size); }
static void *late_realloc(void *block, size_t size) { return table.realloc(block, size); }
static void late_free(void *block) { table.free(block); }
static int late_posix_memalign(void **out, size_t alignment, size_t size) {
    return table.posix_memalign(out, alignment, size);
}
static void *late_aligned_alloc(size_t alignment, size_t size) { return table.aligned_alloc(alignment, size); }
static void *late_memalign(size_t alignment, size_t size) { return table.memalign(alignment, size); }
static int late_munmap(void *address, size_t size) { return table.munmap(address, size); }

static void *late_mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset) {
    return table.mmap(address, size, protection, flags, descriptor, offset);
}

/* The last argument is read only with the flags that call for it. */
static void *late_mremap(void *address, size_t old_size, size_t new_size, int flags, void *wanted) {
    return table.mremap(address, old_size, new_size, flags, wanted);
}

#define HOOK(name) IMPORT_HOOK(#name, late_##name, real.name, NULL)

static const struct import_hook hooks[] = {
    HOOK(free),
    HOOK(realloc),
    HOOK(munmap),
    HOOK(mremap),
    HOOK(malloc),
    HOOK(calloc),
    HOOK(posix_memalign),
    HOOK(aligned_alloc),
    HOOK(memalign),
    HOOK(mmap),
    IMPORT_HOOK("mmap64", late_mmap, real.mmap, NULL),
    {"stanch_event_v1", (void (*)(void))c_api_receive, NULL, NULL},
};

static struct import_set set = {.hooks = hooks, .count = COUNT_OF(hooks)};

static void resolve(void) {
    for (const struct import_hook *hook = hooks; hook < hooks + COUNT_OF(hooks); hook++) {
        if (hook->next && !*(void **)hook->next) *(void **)hook->next = import_hooks_resolve(hook->name);
    }
    table = real;
    other_allocators_divert_operators(&table);
    import_hooks_find_usable_size(&table);
    if (!glibc_learn(real.malloc, real.free)) agent_set_fact(FACT_OLDER_BLOCKS, "unseen");
}

static bool sees_pythons_frees(void) {
    uint8_t frees = this_thread.frees;
    PyMem_RawFree(PyMem_RawMalloc(KIB));
    return frees != this_thread.frees;
}

void late_start_forget_blocks(void) {
    ledger_clear();
    custom_blocks_clear();
    malloc_hooks_count_older(sites_add_older(SPACE_HOST));
}

static void forget_blocks(void *unused) {
    (void)unused;
    late_start_forget_blocks();
}

/* The tables are patched while the hooks are still out, so that no block is seen to come before its free can be. */
bool late_start_hook(void) {
    if (!real.malloc) resolve();
    pymalloc_watch_arenas();
    import_hooks_patch(&set);
    agent_locked(forget_blocks, NULL);
    malloc_hooks_install(&table);
    return sees_pythons_frees();
}

void late_start_hook_new_libraries(void) { import_hooks_patch(&set); }

void late_start_unhook(void) {
    import_hooks_restore(&set);
    shadow_clear();
}
