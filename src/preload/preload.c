/* Loaded into every process of the job, Python or not. It passes each allocation on through a table, in which an
 * agent may put its hooks. With no agent it costs one indirect jump. */

/* With this, the headers would rename mmap to mmap64, and both are defined here. */
#undef _FILE_OFFSET_BITS

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "preload/agent_choice.h"

#define EXPORTED __attribute__((visibility("default")))

static void *first_malloc(size_t size);
static void first_free(void *block);

/* The two that are called most do not ask whether the table is ready. */
static struct agent_contract contract = {.allocator = {.malloc = first_malloc, .free = first_free}};
static const struct allocator *const next = &contract.allocator;
static bool resolved;

/* Before glibc 2.34, dlsym itself allocates. */
static _Alignas(16) char early_memory[4096];
static size_t early_used;

static void *early_allocate(size_t size) {
    if (size >= sizeof(early_memory) - early_used) return NULL;
    void *block = early_memory + early_used;
    early_used += (size + 15) / 16 * 16;
    return block;
}

static bool is_early(const void *block) { return (uintptr_t)block - (uintptr_t)early_memory < sizeof(early_memory); }

static void (*real_free)(void *);

static void free_unless_early(void *block) {
    if (!is_early(block)) real_free(block);
}

#define RESOLVE(name) (*(void **)&found.name = dlsym(RTLD_NEXT, #name))

static __attribute__((noinline, cold)) bool resolve(void) {
    static bool resolving;
    if (resolving) return false;
    resolving = true;
    struct allocator found = {0};
    RESOLVE(malloc), RESOLVE(calloc), RESOLVE(realloc), RESOLVE(free), RESOLVE(posix_memalign);
    RESOLVE(aligned_alloc), RESOLVE(memalign), RESOLVE(mmap), RESOLVE(munmap), RESOLVE(mremap);
    real_free = found.free;
    if (early_used) found.free = free_unless_early;
    contract.allocator = found;
    resolved = true;
    return true;
}

static inline bool ready(void) { return __builtin_expect(resolved, 1) || resolve(); }

static void *first_malloc(size_t size) { return ready() ? next->malloc(size) : early_allocate(size); }

static void first_free(void *block) {
    if (!is_early(block) && ready()) next->free(block);
}

EXPORTED void *malloc(size_t size) { return next->malloc(size); }

EXPORTED void *calloc(size_t count, size_t size) {
    return ready() ? next->calloc(count, size) : early_allocate(count * size);
}

EXPORTED void free(void *block) { next->free(block); }

EXPORTED void *realloc(void *block, size_t size) {
    if (!is_early(block)) return ready() ? next->realloc(block, size) : NULL;
    size_t room = (size_t)(early_memory + sizeof(early_memory) - (char *)block);
    void *moved = malloc(size);
    return moved ? memmove(moved, block, size < room ? size : room) : NULL;
}

EXPORTED int posix_memalign(void **out, size_t alignment, size_t size) {
    return ready() ? next->posix_memalign(out, alignment, size) : ENOMEM;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size) {
    return ready() ? next->aligned_alloc(alignment, size) : NULL;
}

EXPORTED void *memalign(size_t alignment, size_t size) { return ready() ? next->memalign(alignment, size) : NULL; }

EXPORTED void *mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset) {
    return ready() ? next->mmap(address, size, protection, flags, descriptor, offset) : MAP_FAILED;
}

EXPORTED void *mmap64(void *address, size_t size, int protection, int flags, int descriptor, off64_t offset) {
    return mmap(address, size, protection, flags, descriptor, offset);
}

EXPORTED int munmap(void *address, size_t size) { return ready() ? next->munmap(address, size) : -1; }

EXPORTED void *mremap(void *address, size_t old_size, size_t new_size, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void *wanted = va_arg(rest, void *); /* which the next one reads only with the flags that call for it */
    va_end(rest);
    return ready() ? next->mremap(address, old_size, new_size, flags, wanted) : MAP_FAILED;
}

/* What stanch.h calls. */
EXPORTED void stanch_event_v1(int event, const char *name, const void *address, size_t size, int device);

void stanch_event_v1(int event, const char *name, const void *address, size_t size, int device) {
    if (contract.event) contract.event(event, name, address, size, device);
}

__attribute__((constructor)) static void start(void) {
    int saved_errno = errno;
    if (ready()) agent_choice_load(&contract);
    errno = saved_errno;
}
