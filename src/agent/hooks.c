#include "agent/ledger.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "agent/alarms.h"
#include "agent/hooks.h"
#include "agent/retreat.h"

/* New blocks up to this size are zeroed, since a pointer left by their last user would look like a holder. */
enum { LARGEST_ZEROED = 4096, LARGEST_FAST_CHUNK = 128 };

enum { PAUSE_NANOSECONDS = 200 * 1000, MOST_PAUSES = 10000 };

static struct allocator *installed;
static struct allocator next;
static bool frees_held;
static uint32_t older_site;
static size_t (*size_of_older)(void *);

static __attribute__((noinline, cold)) void *fail(size_t size) {
    int error = errno;
    if (size && error == ENOMEM) {
        alarms_allocation_failed(size, SPACE_HOST);
        retreat_for(size);
    }
    errno = error;
    agent_leave();
    return NULL;
}

static inline void *leave(void *block, size_t size, bool zero) {
    if (!block) return fail(size);
    if (zero && size <= LARGEST_ZEROED) memset(block, 0, size);
    if (!ledger_allocated_plainly(block, size)) ledger_allocated(block, size, false);
    agent_leave();
    return block;
}

static inline bool may_retry(const void *block) { return UNLIKELY(!block) && retreat_has_made_room(); }

static WHOLE void *hook_malloc(size_t size) {
    if (!agent_enter()) return next.malloc(size);
    void *block = leave(next.malloc(shadow_padded(size)), size, true);
    return may_retry(block) ? next.malloc(size) : block;
}

static void *hook_calloc(size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || !agent_enter()) return next.calloc(count, size);
    void *block = leave(next.calloc(1, shadow_padded(bytes)), bytes, false);
    return may_retry(block) ? next.calloc(count, size) : block;
}

void hooks_hold_frees(bool hold) {
    this_thread.holds_frees = hold;
    __atomic_store_n(&frees_held, hold, __ATOMIC_SEQ_CST);
}

bool hooks_frees_are_held(void) { return __atomic_load_n(&frees_held, __ATOMIC_SEQ_CST); }

/* This thread may have a lock that the other needs. The last pause lets that one finish the object in hand. */
static __attribute__((noinline, cold)) void wait_to_free(void) {
    if (this_thread.holds_frees || this_thread.busy) return;
    int saved_errno = errno;
    for (int pauses = 0; hooks_frees_are_held(); pauses++) {
        bool gives_up = pauses == MOST_PAUSES;
        if (gives_up) __atomic_store_n(&frees_held, false, __ATOMIC_SEQ_CST);
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = gives_up ? 500 * PAUSE_NANOSECONDS : PAUSE_NANOSECONDS},
                NULL);
    }
    errno = saved_errno;
}

static void count_older(void *block) { ledger_adjust(older_site, -(int64_t)size_of_older(block)); }

/* glibc's smallest free chunks cannot be told from live ones, so they must not keep their pointers. */
static APART void see_free_after_late_start(void *block, struct live_block entry) {
    this_thread.frees++;
    if (!entry.site) count_older(block);
    if (entry.size <= LARGEST_FAST_CHUNK) explicit_bzero(block, entry.size);
}

static WHOLE APART void free_with_care(void *block) {
    if (RELAXED_GET(frees_held)) wait_to_free();
    struct live_block entry = ledger_freed(block);
    bool entered = agent_enter();
    if (size_of_older && entered) see_free_after_late_start(block, entry);
    next.free(block);
    if (entered) agent_leave();
}

static WHOLE void hook_free(void *block) {
    if (!block) return;
    if (UNLIKELY(RELAXED_GET(frees_held) || size_of_older || this_thread.busy || !ledger_freed_plainly(block))) {
        free_with_care(block);
        return;
    }
    this_thread.busy = true;
    next.free(block);
    agent_leave();
}

static void *hook_realloc(void *block, size_t size) {
    if (!block) return hook_malloc(size);
    if (RELAXED_GET(frees_held)) wait_to_free();
    struct live_block old = ledger_freed(block);
    if (!agent_enter()) return next.realloc(block, size);
    if (size_of_older && !old.site) count_older(block);
    void *moved = next.realloc(block, size ? shadow_padded(size) : 0);
    if (!moved && size && old.site) ledger_enter(block, old);
    if (moved && old.site && size > old.size && size <= LARGEST_ZEROED)
        memset((char *)moved + old.size, 0, size - old.size);
    this_thread.resizing = true;
    leave(moved, size, false);
    this_thread.resizing = false;
    return size && may_retry(moved) ? next.realloc(block, size) : moved;
}

/* Tensor data comes from here, and is left as it is. */
static WHOLE int hook_posix_memalign(void **out, size_t alignment, size_t size) {
    if (!agent_enter()) return next.posix_memalign(out, alignment, size);
    int error = next.posix_memalign(out, alignment, shadow_padded(size));
    if (error) errno = error;
    this_thread.aligning = true;
    leave(error ? NULL : *out, size, false);
    this_thread.aligning = false;
    return error && may_retry(NULL) ? next.posix_memalign(out, alignment, size) : error;
}

static void *hook_aligned_alloc(size_t alignment, size_t size) {
    size_t enough = size < SHADOW_SMALLEST_BLOCK ? MAX(alignment, (size_t)32) : size;
    if (!agent_enter()) return next.aligned_alloc(alignment, size);
    void *block = leave(next.aligned_alloc(alignment, enough), size, true);
    return may_retry(block) ? next.aligned_alloc(alignment, size) : block;
}

static void *hook_memalign(size_t alignment, size_t size) {
    if (!agent_enter()) return next.memalign(alignment, size);
    void *block = leave(next.memalign(alignment, shadow_padded(size)), size, true);
    return may_retry(block) ? next.memalign(alignment, size) : block;
}

/* Address space that is only reserved is not the job's memory. */
static void *hook_mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset) {
    bool counts = protection & (flags & MAP_ANONYMOUS ? PROT_WRITE : PROT_READ | PROT_WRITE);
    if (!counts || !agent_enter()) return next.mmap(address, size, protection, flags, descriptor, offset);
    void *pages = next.mmap(address, size, protection, flags, descriptor, offset);
    void *block = leave(pages == MAP_FAILED ? NULL : pages, size, false);
    return may_retry(block) ? next.mmap(address, size, protection, flags, descriptor, offset) : pages;
}

/* A mapping counts as gone once its first page is. */
static int hook_munmap(void *address, size_t size) {
    if (RELAXED_GET(frees_held)) wait_to_free();
    if (!this_thread.busy) ledger_freed(address);
    return next.munmap(address, size);
}

static void *hook_mremap(void *address, size_t old_size, size_t new_size, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void *wanted = va_arg(rest, void *);
    va_end(rest);
    if (!agent_enter()) return next.mremap(address, old_size, new_size, flags, wanted);
    struct live_block old = ledger_freed(address);
    void *pages = next.mremap(address, old_size, new_size, flags, wanted);
    if (pages == MAP_FAILED && old.site) ledger_enter(address, old);
    leave(pages != MAP_FAILED && old.site ? pages : NULL, old.site ? new_size : 0, false);
    return pages;
}

#define PUBLISH(name) __atomic_store_n(&installed->name, functions.name, __ATOMIC_RELEASE)

/* Other threads are calling through the table, and a plain copy may go byte by byte. */
static void publish(struct allocator functions) {
    PUBLISH(free), PUBLISH(realloc), PUBLISH(munmap), PUBLISH(mremap), PUBLISH(malloc);
    PUBLISH(calloc), PUBLISH(posix_memalign), PUBLISH(aligned_alloc), PUBLISH(memalign), PUBLISH(mmap);
}

void hooks_install(struct allocator *table) {
    installed = table;
    next = *table;
    publish((struct allocator){hook_malloc, hook_calloc, hook_realloc, hook_free, hook_posix_memalign,
                               hook_aligned_alloc, hook_memalign, hook_mmap, hook_munmap, hook_mremap});
}

void hooks_count_older(uint32_t site, size_t (*size_of)(void *)) {
    older_site = site;
    size_of_older = size_of;
}

void hooks_remove(void) {
    __atomic_store_n(&frees_held, false, __ATOMIC_SEQ_CST);
    if (installed) publish(next);
}

static void *bypass_memalign(size_t alignment, size_t size) {
    char *pages = memory_try_map(size + alignment);
    return pages ? pages + (alignment - (uintptr_t)pages % alignment) % alignment : NULL;
}

static void *bypass_malloc(size_t size) { return bypass_memalign(1, size); }

static void *bypass_calloc(size_t count, size_t size) { return bypass_malloc(count * size); }

static void *bypass_realloc(void *block, size_t size) { return block ? NULL : bypass_malloc(size); }

static void bypass_free(void *block) { (void)block; }

static int bypass_posix_memalign(void **out, size_t alignment, size_t size) {
    *out = bypass_memalign(alignment, size);
    return *out ? 0 : ENOMEM;
}

void hooks_bypass_allocator(void) {
    *installed =
        (struct allocator){bypass_malloc,   bypass_calloc,   bypass_realloc, bypass_free, bypass_posix_memalign,
                           bypass_memalign, bypass_memalign, next.mmap,      next.munmap, next.mremap};
}
