/* Loaded into every process of the job, Python or not. It passes each allocation on through a table, and loads the
 * agent only into the version of Python that the agent was built for. Elsewhere it costs one indirect jump. */

/* With this, the headers would rename mmap to mmap64, and both are defined here. */
#undef _FILE_OFFSET_BITS

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/allocator.h"
#include "record/facts.h"

#define EXPORTED __attribute__((visibility("default")))

static struct allocator table;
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

#define RESOLVE(name) (*(void **)&table.name = dlsym(RTLD_NEXT, #name))

static bool resolve(void) {
    static bool resolving;
    if (resolving) return false;
    resolving = true;
    RESOLVE(malloc), RESOLVE(calloc), RESOLVE(realloc), RESOLVE(free), RESOLVE(posix_memalign);
    RESOLVE(aligned_alloc), RESOLVE(memalign), RESOLVE(mmap), RESOLVE(munmap), RESOLVE(mremap);
    resolved = true;
    return true;
}

static inline bool ready(void) { return __builtin_expect(resolved, 1) || resolve(); }

EXPORTED void *malloc(size_t size) { return ready() ? table.malloc(size) : early_allocate(size); }

EXPORTED void *calloc(size_t count, size_t size) {
    return ready() ? table.calloc(count, size) : early_allocate(count * size);
}

EXPORTED void free(void *block) {
    if (!is_early(block) && ready()) table.free(block);
}

EXPORTED void *realloc(void *block, size_t size) {
    if (!is_early(block)) return ready() ? table.realloc(block, size) : NULL;
    size_t room = (size_t)(early_memory + sizeof(early_memory) - (char *)block);
    void *moved = malloc(size);
    return moved ? memmove(moved, block, size < room ? size : room) : NULL;
}

EXPORTED int posix_memalign(void **out, size_t alignment, size_t size) {
    return ready() ? table.posix_memalign(out, alignment, size) : ENOMEM;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size) {
    return ready() ? table.aligned_alloc(alignment, size) : NULL;
}

EXPORTED void *memalign(size_t alignment, size_t size) { return ready() ? table.memalign(alignment, size) : NULL; }

EXPORTED void *mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset) {
    return ready() ? table.mmap(address, size, protection, flags, descriptor, offset) : MAP_FAILED;
}

EXPORTED void *mmap64(void *address, size_t size, int protection, int flags, int descriptor, off64_t offset) {
    return mmap(address, size, protection, flags, descriptor, offset);
}

EXPORTED int munmap(void *address, size_t size) { return ready() ? table.munmap(address, size) : -1; }

EXPORTED void *mremap(void *address, size_t old_size, size_t new_size, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    void *wanted = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
    va_end(rest);
    return ready() ? table.mremap(address, old_size, new_size, flags, wanted) : MAP_FAILED;
}

static char marker[PATH_MAX];

/* The marker tells the report, and keeps a thousand such children from each saying the same. */
static void stay_off(const char *folder, const char *python, const char *reason) {
    snprintf(marker, sizeof(marker), "%s/%s" UNWATCHED_SUFFIX, folder, python);
    int descriptor = open(marker, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0) return;
    close(descriptor);
    dprintf(STDERR_FILENO, "stanch: not watching process %d, which runs %s: %s\n", getpid(), python, reason);
}

__attribute__((constructor)) static void load_agent(void) {
    const char *library = getenv(AGENT_VARIABLE);
    const char *folder = getenv(RECORD_VARIABLE);
    const char *(*get_version)(void) = NULL;
    *(void **)&get_version = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    dlerror();
    if (!ready() || !library || !folder || !get_version) return;

    int saved_errno = errno;
    const char *version = get_version();
    bool free_threaded = strstr(version, "free-threading") != NULL;
    char python[64];
    snprintf(python, sizeof(python), "%sPython %.*s", free_threaded ? "free-threaded " : "",
             (int)strspn(version, "0123456789."), version);
    if (free_threaded) {
        stay_off(folder, python, "Stanch does not support free-threaded Python");
    } else if (strncmp(version, PYTHON_VERSION ".", strlen(PYTHON_VERSION ".")) != 0) {
        stay_off(folder, python, "this Stanch was installed for Python " PYTHON_VERSION);
    } else {
        /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): whoever set it also set LD_PRELOAD */
        void *agent = dlopen(library, RTLD_NOW | RTLD_LOCAL);
        void (*start)(struct allocator *) = NULL;
        if (agent) *(void **)&start = dlsym(agent, "stanch_agent_start");
        if (start) {
            start(&table);
        } else {
            stay_off(folder, python, dlerror());
        }
    }
    errno = saved_errno;
}

/* An unwatched process that used PyTorch was more than a helper. */
__attribute__((destructor)) static void confess_torch(void) {
    int descriptor =
        marker[0] && dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD) ? open(marker, O_WRONLY | O_CLOEXEC) : -1;
    if (descriptor < 0) return;
    dprintf(descriptor, "torch\n");
    close(descriptor);
}
