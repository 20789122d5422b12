#include "agent/core/recording.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "agent/alloc/forwarders.h"
#include "agent/alloc/other_allocators.h"
#include "agent/core/got_hooks.h"
#include "base/elf.h"
#include "base/text.h"
#include "record/facts.h"

static void *allocate_aligned(size_t size, size_t alignment) {
    void *block = NULL;
    return forwarded_table->posix_memalign(&block, MAX(alignment, sizeof(void *)), MAX(size, (size_t)1)) == 0 ? block
                                                                                                              : NULL;
}

/* Where there is no memory, the allocator's own operator runs the job's handler, and throws. */
#define OPERATOR_NEW(name, attempt) \
    static void *(*next##name)(size_t, size_t, size_t); \
    static void *hook##name(size_t size, size_t second, size_t third) { \
        void *block = attempt; \
        return block ? block : next##name(size, second, third); \
    }

OPERATOR_NEW(_Znwm, forwarded_table->malloc(size))
OPERATOR_NEW(_Znam, forwarded_table->malloc(size))
OPERATOR_NEW(_ZnwmRKSt9nothrow_t, forwarded_table->malloc(size))
OPERATOR_NEW(_ZnamRKSt9nothrow_t, forwarded_table->malloc(size))
OPERATOR_NEW(_ZnwmSt11align_val_t, allocate_aligned(size, second))
OPERATOR_NEW(_ZnamSt11align_val_t, allocate_aligned(size, second))
OPERATOR_NEW(_ZnwmSt11align_val_tRKSt9nothrow_t, allocate_aligned(size, second))
OPERATOR_NEW(_ZnamSt11align_val_tRKSt9nothrow_t, allocate_aligned(size, second))

#define NEW(name) GOT_HOOK(#name, hook##name, next##name, NULL)
/* Plain free also stands for the forms that are told the block's size, which would be wrong where a hook has padded it.
 */
#define DELETE(name) {name, (void (*)(void))forward_free, (void *[1]){0}, NULL}

/* The frees go first, so that no block is seen to come whose going could be missed. */
static const struct got_hook operators[] = {
    DELETE("_ZdlPv"),
    DELETE("_ZdaPv"),
    DELETE("_ZdlPvm"),
    DELETE("_ZdaPvm"),
    DELETE("_ZdlPvRKSt9nothrow_t"),
    DELETE("_ZdaPvRKSt9nothrow_t"),
    DELETE("_ZdlPvSt11align_val_t"),
    DELETE("_ZdaPvSt11align_val_t"),
    DELETE("_ZdlPvmSt11align_val_t"),
    DELETE("_ZdaPvmSt11align_val_t"),
    DELETE("_ZdlPvSt11align_val_tRKSt9nothrow_t"),
    DELETE("_ZdaPvSt11align_val_tRKSt9nothrow_t"),
    DELETE("dallocx"),
    DELETE("sdallocx"),
    DELETE("free_sized"),
    DELETE("free_aligned_sized"),
    NEW(_Znwm),
    NEW(_Znam),
    NEW(_ZnwmRKSt9nothrow_t),
    NEW(_ZnamRKSt9nothrow_t),
    NEW(_ZnwmSt11align_val_t),
    NEW(_ZnamSt11align_val_t),
    NEW(_ZnwmSt11align_val_tRKSt9nothrow_t),
    NEW(_ZnamSt11align_val_tRKSt9nothrow_t),
};

enum { FIRST_NEW = COUNT_OF(operators) - 8 };

static struct allocator rival;
static void *rival_mmap64;

#define FRONT(name) GOT_HOOK(#name, forward_##name, rival.name, NULL)

static const struct got_hook functions[] = {
    FRONT(free),
    FRONT(realloc),
    FRONT(munmap),
    FRONT(mremap),
    FRONT(malloc),
    FRONT(calloc),
    FRONT(aligned_alloc),
    FRONT(memalign),
    FRONT(posix_memalign),
    FRONT(mmap),
    GOT_HOOK("mmap64", forward_mmap, rival_mmap64, NULL),
};

/* Returns false if the function is the program's own, since its calls go through no table. */
static bool library_of(const void *function, struct dl_phdr_info *out) {
    return elf_library_at((uintptr_t)function, out) && out->dlpi_name[0];
}

static bool defines(const struct dl_phdr_info *library, const char *name) {
    bool found = elf_segment_at(library, PT_LOAD, (uintptr_t)got_hooks_resolve(name));
    dlerror();
    return found;
}

/* Sanitizers and debugging builds abort when free is given what new made. */
static bool takes_free_for_delete(const struct dl_phdr_info *library) {
    return (defines(library, "mallctl") || defines(library, "tc_malloc") || defines(library, "mi_malloc")) &&
           !strstr(text_after_last(library->dlpi_name, '/'), "debug");
}

static int (*ask_jemalloc)(const char *, void *, size_t *, void *, size_t);
static int (*ask_tcmalloc)(const char *, size_t *);

/* jemalloc's figures are those of its latest epoch. */
uint64_t other_allocators_free(void) {
    size_t held = 0;
    size_t used = 0;
    if (ask_jemalloc) {
        ask_jemalloc("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t));
        ask_jemalloc("stats.resident", &held, &(size_t){sizeof(held)}, NULL, 0);
        ask_jemalloc("stats.allocated", &used, &(size_t){sizeof(used)}, NULL, 0);
    } else if (ask_tcmalloc) {
        ask_tcmalloc("generic.total_physical_bytes", &held);
        ask_tcmalloc("generic.current_allocated_bytes", &used);
    }
    return held - MIN(held, used);
}

static void divert_operators(const struct dl_phdr_info *library) {
    if (defines(library, "mallctl")) *(void **)&ask_jemalloc = got_hooks_resolve("mallctl");
    if (defines(library, "MallocExtension_GetNumericProperty"))
        *(void **)&ask_tcmalloc = got_hooks_resolve("MallocExtension_GetNumericProperty");
    if (!defines(library, "_Znwm")) return;
    if (!takes_free_for_delete(library)) {
        recording_set_fact(FACT_UNSEEN_NEW, text_after_last(library->dlpi_name, '/'));
        return;
    }
    if (got_hooks_divert(library, operators, FIRST_NEW))
        got_hooks_divert(library, operators + FIRST_NEW, COUNT_OF(operators) - FIRST_NEW);
}

void other_allocators_divert_operators(struct allocator *table) {
    struct dl_phdr_info library;
    forwarded_table = table;
    if (library_of((void *)table->malloc, &library)) divert_operators(&library);
}

static void *(*probed_malloc)(size_t);
static bool reached;

static void *probe(size_t size) {
    reached = true;
    return probed_malloc(size);
}

/* A tool that comes first may pass its calls on. */
static bool leads_to_table(void *(*allocate)(size_t), void (*release)(void *)) {
    probed_malloc = forwarded_table->malloc;
    forwarded_table->malloc = probe;
    release(allocate(1));
    forwarded_table->malloc = probed_malloc;
    return reached;
}

#define ADOPT(name) (table->name = rival.name ? rival.name : table->name)

bool other_allocators_divert(struct allocator *table) {
    void *first_malloc = got_hooks_resolve("malloc");
    struct dl_phdr_info library;
    forwarded_table = table;
    if (leads_to_table((void *(*)(size_t))first_malloc, (void (*)(void *))got_hooks_resolve("free"))) {
        other_allocators_divert_operators(table);
        return true;
    }
    if (!library_of(first_malloc, &library)) return false;
    got_hooks_find(&library, functions, COUNT_OF(functions));
    ADOPT(malloc), ADOPT(calloc), ADOPT(realloc), ADOPT(free), ADOPT(posix_memalign);
    ADOPT(aligned_alloc), ADOPT(memalign), ADOPT(mmap), ADOPT(munmap), ADOPT(mremap);
    bool diverted = got_hooks_divert(&library, functions, COUNT_OF(functions));
    divert_operators(&library);
    return diverted;
}
