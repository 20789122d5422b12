#include "agent/core/allocator_table.h"

#include <sys/syscall.h>

#include "agent/core/agent.h"

enum { PAUSE_NANOSECONDS = 200 * 1000, MOST_PAUSES = 10000 };

struct allocator next_allocator;
uint8_t frees_held;
static struct allocator *installed;

void allocator_table_hold_frees(enum hold hold) {
    this_thread.holds_frees = true;
    __atomic_fetch_or(&frees_held, hold, __ATOMIC_SEQ_CST);
}

void allocator_table_release_frees(enum hold hold) {
    this_thread.holds_frees = false;
    __atomic_fetch_and(&frees_held, ~hold, __ATOMIC_SEQ_CST);
}

bool allocator_table_holds_frees(enum hold hold) { return __atomic_load_n(&frees_held, __ATOMIC_SEQ_CST) & hold; }

/* This thread may have a lock that the other needs. The last pause lets that one finish the object in hand. */
APART void allocator_table_wait_to_free(void) {
    if (this_thread.holds_frees || this_thread.busy) return;
    int saved_errno = errno;
    for (int pauses = 0; allocator_table_holds_frees(HOLD_ANY); pauses++) {
        bool gives_up = pauses == MOST_PAUSES;
        if (gives_up) __atomic_store_n(&frees_held, 0, __ATOMIC_SEQ_CST);
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = gives_up ? 500 * PAUSE_NANOSECONDS : PAUSE_NANOSECONDS},
                NULL);
    }
    errno = saved_errno;
}

#define PUBLISH(name) __atomic_store_n(&installed->name, functions.name, __ATOMIC_RELEASE)

/* Other threads are calling through the table, and a plain copy may go byte by byte. */
static void publish(struct allocator functions) {
    PUBLISH(free), PUBLISH(realloc), PUBLISH(munmap), PUBLISH(mremap), PUBLISH(malloc);
    PUBLISH(calloc), PUBLISH(posix_memalign), PUBLISH(aligned_alloc), PUBLISH(memalign), PUBLISH(mmap);
}

void allocator_table_install(struct allocator *table, struct allocator hooks) {
    installed = table;
    next_allocator = *table;
    publish(hooks);
}

void allocator_table_restore(void) {
    __atomic_store_n(&frees_held, 0, __ATOMIC_SEQ_CST);
    if (installed) publish(next_allocator);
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

void allocator_table_bypass(void) {
    *installed = (struct allocator){bypass_malloc,
                                    bypass_calloc,
                                    bypass_realloc,
                                    bypass_free,
                                    bypass_posix_memalign,
                                    bypass_memalign,
                                    bypass_memalign,
                                    next_allocator.mmap,
                                    next_allocator.munmap,
                                    next_allocator.mremap,
                                    NULL};
}
