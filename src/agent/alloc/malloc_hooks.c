#include "agent/alloc/malloc_hooks.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "agent/alloc/address_limit.h"
#include "agent/alloc/mapped_blocks.h"
#include "agent/alloc/tracking.h"
#include "agent/core/allocator_table.h"
#include "agent/core/got_hooks.h"
#include "agent/ledger/sites.h"
#include "agent/ledger/steady_sites.h"
#include "agent/ledger/tensor_tags.h"
#include "agent/snapshot/urgent_snapshots.h"
#include "foreign/glibc/glibc.h"

/* New blocks up to this size are zeroed, since a pointer left by their last user would look like a holder. */
enum { LARGEST_ZEROED = 4096 };

static uint32_t older_site;

static __attribute__((noinline, cold)) void *fail(size_t size) {
    int error = errno;
    if (size && error == ENOMEM) {
        urgent_snapshots_allocation_failed(size, SPACE_HOST);
        address_limit_make_room(size);
    }
    errno = error;
    agent_leave();
    return NULL;
}

/* A tail call leads to each hook, so it returns straight to the job's code. */
#define CALLER __builtin_return_address(0)

static inline void *leave(void *block, size_t size, bool zero, const void *caller) {
    if (!block) return fail(size);
    if (zero && size <= LARGEST_ZEROED) memset(block, 0, size);
    if (!tracking_enter_plainly(block, size, false)) {
        tracking_enter(block, size, false);
        if (caller && size >= SMALLEST_DATA_BLOCK) tensor_tags_tag(block, caller);
    }
    agent_leave();
    return block;
}

static inline bool may_retry(const void *block) { return UNLIKELY(!block) && address_limit_has_made_room(); }

static WHOLE APART void *malloc_in_general(size_t size, const void *caller) {
    if (!agent_enter()) return next_allocator.malloc(size);
    void *block = leave(next_allocator.malloc(shadow_padded(size)), size, true, caller);
    return may_retry(block) ? next_allocator.malloc(size) : block;
}

static APART void *fail_small_block(size_t size) {
    return agent_enter() && may_retry(fail(size)) ? next_allocator.malloc(size) : NULL;
}

_Static_assert(SHADOW_LARGE_BLOCK <= (int)LARGEST_ZEROED && SHADOW_LARGE_BLOCK <= (int)SMALLEST_DATA_BLOCK,
               "a small block is always zeroed, and never tagged");

static WHOLE APART void *malloc_small_block(size_t size) {
    if (!agent_enter()) return next_allocator.malloc(size);
    void *block = next_allocator.malloc(shadow_padded(size));
    if (block && (tracking_enter_plainly(block, size, false) || tracking_enter_or_skip(block, size)))
        memset(block, 0, size);
    agent_leave();
    return block ? block : fail_small_block(size);
}

static inline void *malloc_or_skip(size_t size) {
    if (!tracking_skips(size)) return malloc_small_block(size);
    void *block = next_allocator.malloc(size);
    return UNLIKELY(!block) ? fail_small_block(size) : block;
}

static WHOLE APART void *malloc_in_later_thread(size_t size) { return malloc_or_skip(size); }

/* The first thread's frames are found with no call, so its copy of malloc_or_skip has fewer registers to save. */
static WHOLE void *hook_malloc(size_t size) {
    if (UNLIKELY(size - 1 >= SHADOW_LARGE_BLOCK - 1)) return malloc_in_general(size, CALLER);
    return this_thread.lasting_state ? malloc_or_skip(size) : malloc_in_later_thread(size);
}

static void *hook_calloc(size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || !agent_enter()) return next_allocator.calloc(count, size);
    void *block = leave(next_allocator.calloc(1, shadow_padded(bytes)), bytes, false, CALLER);
    return may_retry(block) ? next_allocator.calloc(count, size) : block;
}

static size_t usable_size(void *block) {
    return next_allocator.malloc_usable_size ? next_allocator.malloc_usable_size(block) : 0;
}

/* glibc's smallest free chunks cannot be told from live ones, so they must not keep their pointers. */
static APART void see_free_after_late_start(void *block, struct live_block entry) {
    if (!entry.site) ledger_adjust(older_site, -(int64_t)usable_size(block));
    if (entry.size <= GLIBC_LARGEST_FAST_CHUNK) explicit_bzero(block, entry.size);
}

static WHOLE APART void free_with_care(void *block) {
    if (RELAXED_GET(frees_held)) allocator_table_wait_to_free();
    struct live_block entry = ledger_freed(block);
    bool entered = agent_enter();
    this_thread.frees += entered;
    if (older_site && entered) see_free_after_late_start(block, entry);
    next_allocator.free(block);
    if (entered) agent_leave();
}

static WHOLE APART void free_entered(void *block) {
    if (UNLIKELY(RELAXED_GET(frees_held) || older_site || this_thread.busy || !ledger_freed_plainly(block))) {
        free_with_care(block);
        return;
    }
    this_thread.busy = true;
    next_allocator.free(block);
    agent_leave();
}

/* Only glibc's blocks are ever skipped. */
static inline bool was_skipped(const void *block) {
    return RELAXED_GET(steady_sites_have_skipped) && glibc_is_smaller(block, SHADOW_LARGE_BLOCK) &&
           shadow_lacks_small((uintptr_t)block);
}

static WHOLE void hook_free(void *block) {
    if (!block) return;
    if (!was_skipped(block) || UNLIKELY(RELAXED_GET(frees_held))) {
        free_entered(block);
        return;
    }
    this_thread.frees++;
    next_allocator.free(block);
}

/* The job may have written up to the usable size, so only what lies beyond that is new. */
static void *hook_realloc(void *block, size_t size) {
    if (!block) return hook_malloc(size);
    if (RELAXED_GET(frees_held)) allocator_table_wait_to_free();
    struct live_block old = ledger_freed(block);
    if (!agent_enter()) return next_allocator.realloc(block, size);
    size_t kept = size <= LARGEST_ZEROED || !old.site ? usable_size(block) : 0;
    char *moved = next_allocator.realloc(block, size ? shadow_padded(size) : 0);
    bool failed = !moved && size;
    if (failed && old.site) ledger_enter(block, old);
    if (!failed && older_site && !old.site) ledger_adjust(older_site, -(int64_t)kept);
    if (moved && kept && kept < size && size <= LARGEST_ZEROED) memset(moved + kept, 0, size - kept);
    this_thread.resizing = true;
    leave(moved, size, false, NULL);
    this_thread.resizing = false;
    return size && may_retry(moved) ? next_allocator.realloc(block, size) : moved;
}

/* Its result says why it failed, and errno stays as the allocator left it. */
static __attribute__((noinline, cold)) void fail_with(int error, size_t size) {
    int saved_errno = errno;
    errno = error;
    fail(size);
    errno = saved_errno;
}

/* Tensor data comes from here, and is left as it is. */
static WHOLE int hook_posix_memalign(void **out, size_t alignment, size_t size) {
    if (!agent_enter()) return next_allocator.posix_memalign(out, alignment, size);
    int error = next_allocator.posix_memalign(out, alignment, shadow_padded(size));
    this_thread.aligning = true;
    if (error) fail_with(error, size);
    if (!error) leave(*out, size, false, CALLER);
    this_thread.aligning = false;
    return error && may_retry(NULL) ? next_allocator.posix_memalign(out, alignment, size) : error;
}

static void *hook_aligned_alloc(size_t alignment, size_t size) {
    size_t enough = size < SHADOW_SMALLEST_BLOCK ? MAX(alignment, (size_t)32) : size;
    if (!agent_enter()) return next_allocator.aligned_alloc(alignment, size);
    void *block = leave(next_allocator.aligned_alloc(alignment, enough), size, true, NULL);
    return may_retry(block) ? next_allocator.aligned_alloc(alignment, size) : block;
}

static void *hook_memalign(size_t alignment, size_t size) {
    if (!agent_enter()) return next_allocator.memalign(alignment, size);
    void *block = leave(next_allocator.memalign(alignment, shadow_padded(size)), size, true, NULL);
    return may_retry(block) ? next_allocator.memalign(alignment, size) : block;
}

/* Address space that is only reserved is not the job's memory. Returns whether to try again. */
static bool leave_mapping(void *pages, size_t size, bool counts, uint8_t resource) {
    if (pages == MAP_FAILED) return may_retry(fail(counts ? size : 0));
    if (counts) mapped_blocks_add(pages, size, resource);
    agent_leave();
    return false;
}

static void *hook_mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset) {
    if (!agent_enter()) return next_allocator.mmap(address, size, protection, flags, descriptor, offset);
    void *pages = next_allocator.mmap(address, size, protection, flags, descriptor, offset);
    if (pages != MAP_FAILED && (flags & MAP_FIXED)) mapped_blocks_remove(pages, size);
    bool counts = protection & (flags & MAP_ANONYMOUS ? PROT_WRITE : PROT_READ | PROT_WRITE);
    uint8_t resource = mapped_blocks_resource(protection, flags, descriptor);
    if (pages != MAP_FAILED && (flags & MAP_ANONYMOUS) && (!counts || resource))
        mapped_blocks_see_reservation(pages, size, CALLER);
    return leave_mapping(pages, size, counts, resource)
               ? next_allocator.mmap(address, size, protection, flags, descriptor, offset)
               : pages;
}

static int hook_munmap(void *address, size_t size) {
    if (RELAXED_GET(frees_held)) allocator_table_wait_to_free();
    if (!agent_enter()) return next_allocator.munmap(address, size);
    struct mapped_piece gone = mapped_blocks_remove(address, size);
    int result = next_allocator.munmap(address, size);
    if (result != 0) mapped_blocks_restore(gone);
    agent_leave();
    return result;
}

static void *hook_mremap(void *address, size_t old_size, size_t new_size, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void *wanted = va_arg(rest, void *);
    va_end(rest);
    if (RELAXED_GET(frees_held)) allocator_table_wait_to_free();
    if (!agent_enter()) return next_allocator.mremap(address, old_size, new_size, flags, wanted);
    struct mapped_piece gone = mapped_blocks_remove(address, old_size);
    void *pages = next_allocator.mremap(address, old_size, new_size, flags, wanted);
    if (pages == MAP_FAILED) mapped_blocks_restore(gone);
    if (pages != MAP_FAILED && (flags & MREMAP_FIXED)) mapped_blocks_remove(pages, new_size);
    bool again = leave_mapping(pages, new_size, gone.entry.site != 0, sites_resource(gone.entry.site));
    return again ? next_allocator.mremap(address, old_size, new_size, flags, wanted) : pages;
}

static void see_full_ledger(size_t size) {
    urgent_snapshots_ledger_is_full(size);
    address_limit_make_room(0);
}

void malloc_hooks_install(struct allocator *table) {
    ledger_on_exhaustion(see_full_ledger);
    got_hooks_find_usable_size(table);
    allocator_table_install(table, (struct allocator){hook_malloc, hook_calloc, hook_realloc, hook_free,
                                                      hook_posix_memalign, hook_aligned_alloc, hook_memalign, hook_mmap,
                                                      hook_munmap, hook_mremap, NULL});
}

void malloc_hooks_count_older(uint32_t site) { older_site = site; }
