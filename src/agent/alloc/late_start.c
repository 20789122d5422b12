#include "foreign/cpython/cpython.h"

#include "agent/ledger/custom_blocks.h"

#include "agent/alloc/forwarders.h"
#include "agent/alloc/late_start.h"
#include "agent/alloc/malloc_hooks.h"
#include "agent/alloc/other_allocators.h"
#include "agent/alloc/pymalloc.h"
#include "agent/core/got_hooks.h"
#include "agent/ledger/sites.h"
#include "foreign/glibc/glibc.h"
#include "record/facts.h"

static struct allocator table;
static struct allocator real;

static event_receiver *receive_event;

static void forward_event(int event, const char *name, const void *address, size_t size, int device) {
    receive_event(event, name, address, size, device);
}

#define HOOK(name) GOT_HOOK(#name, forward_##name, real.name, NULL)

static const struct got_hook hooks[] = {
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
    GOT_HOOK("mmap64", forward_mmap, real.mmap, NULL),
    {"stanch_event_v1", (void (*)(void))forward_event, NULL, NULL},
};

static struct got_slots slots;
static struct got_hook_set set = {.hooks = hooks, .count = COUNT_OF(hooks), .slots = &slots};

static void resolve(void) {
    for (const struct got_hook *hook = hooks; hook < hooks + COUNT_OF(hooks); hook++) {
        if (hook->next && !*(void **)hook->next) *(void **)hook->next = got_hooks_resolve(hook->name);
    }
    table = real;
    forwarded_table = &table;
    other_allocators_divert_operators(&table);
    if (!glibc_learn(real.malloc, real.free)) recording_set_fact(FACT_OLDER_BLOCKS, "unseen");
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
bool late_start_hook(event_receiver *receiver) {
    receive_event = receiver;
    if (!real.malloc) resolve();
    pymalloc_watch_arenas();
    got_hooks_patch(&set);
    agent_locked(forget_blocks, NULL);
    malloc_hooks_install(&table);
    return sees_pythons_frees();
}

void late_start_hook_new_libraries(void) { got_hooks_patch(&set); }

void late_start_unhook(void) {
    got_hooks_restore(&set);
    shadow_clear();
}
