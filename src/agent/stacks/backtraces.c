#include "agent/stacks/backtraces.h"

#include <unwind.h>

#include "agent/ledger/sites.h"
#include "base/elf.h"
#include "base/hash.h"
#include "base/symbols.h"
#include "base/text.h"
#include "foreign/glibc/glibc.h"

enum { ALLOCATIONS_PER_SITE = 128, MOST_ALLOCATIONS = 32768, DEEPEST = 16 };

struct native_stack {
    uint32_t site;
    uint32_t depth;
    uint64_t size;
    uintptr_t frames[DEEPEST];
};

struct kept_stack {
    struct native_stack stack;
    uint32_t survivors;
};

/* The latest block at an address whose stack was taken. */
struct witness {
    uintptr_t address;
    uint32_t stack;
    uint32_t born;
};

uint8_t backtraces_wanted[MOST_SITES];
static struct map asked;
static struct map stack_of_hash; /* these two give an index plus one */
static struct map witness_of_address;
static VEC(struct kept_stack) kept;
static VEC(struct witness) witnesses;

void backtraces_want(uint32_t site) {
    if (site < SITE_FIRST_STACK || asked.count * ALLOCATIONS_PER_SITE >= MOST_ALLOCATIONS) return;
    /* What leaks at a line may be its small objects, its other blocks, or both. */
    if ((*map_slot(&asked, sites_plain_of(site)))++) return;
    RELAXED_SET(backtraces_wanted[sites_plain_of(site)], ALLOCATIONS_PER_SITE);
    RELAXED_SET(backtraces_wanted[sites_pooled_of(site)], ALLOCATIONS_PER_SITE);
}

void backtraces_want_none(void) {
    for (const struct map_entry *entry = asked.entries; entry && entry < asked.entries + asked.capacity; entry++) {
        if (!entry->used) continue;
        RELAXED_SET(backtraces_wanted[entry->key], 0);
        RELAXED_SET(backtraces_wanted[sites_pooled_of((uint32_t)entry->key)], 0);
    }
    map_free(&asked);
}

void backtraces_forget(void) {
    backtraces_want_none();
    map_free(&stack_of_hash);
    map_free(&witness_of_address);
    kept.count = witnesses.count = 0;
}

/* The linker defines these two. */
extern const char __ehdr_start[], etext[]; /* NOLINT(bugprone-reserved-identifier) */

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
    struct native_stack *stack = argument;
    uintptr_t call = _Unwind_GetIP(context) - 1;
    if (call < (uintptr_t)__ehdr_start || call >= (uintptr_t)etext) stack->frames[stack->depth++] = call;
    return stack->depth < DEEPEST ? _URC_NO_REASON : _URC_END_OF_STACK;
}

struct capture {
    struct native_stack stack;
    uintptr_t address;
};

static void keep(void *argument) {
    const struct capture *capture = argument;
    uint32_t *stack = map_slot(&stack_of_hash, hash_bytes(0, (const char *)&capture->stack, sizeof(capture->stack)));
    if (!*stack) {
        vec_push(&kept, (struct kept_stack){.stack = capture->stack});
        *stack = (uint32_t)kept.count;
    }
    uint32_t *witness = map_slot(&witness_of_address, capture->address);
    if (!*witness) {
        vec_resize(&witnesses, witnesses.count + 1);
        *witness = (uint32_t)witnesses.count;
    }
    witnesses.items[*witness - 1] = (struct witness){capture->address, *stack - 1, recording_birth()};
}

void backtraces_capture(const void *block, uint32_t site, size_t size) {
    uint8_t left = RELAXED_GET(backtraces_wanted[site]);
    RELAXED_SET(backtraces_wanted[site], left - (left > 0));
    /* Before glibc 2.35 the unwinder asks the loader. */
    if (loader_is_lost()) return;
    struct capture capture = {{.site = site, .size = size}, (uintptr_t)block};
    _Unwind_Backtrace(add_frame, &capture.stack);
    agent_locked(keep, &capture);
}

/* Until its library is found, a frame's offset is its address. */
static int name_frames(struct dl_phdr_info *library, size_t size, void *argument) {
    (void)size;
    struct graph *graph = argument;
    const char *path = library->dlpi_name[0] ? library->dlpi_name : "/proc/self/exe";
    struct symbols symbols = {0};
    name_id name = 0;
    vec_each(struct native_frame, frame, &graph->native_frames) {
        if (frame->library || !elf_segment_at(library, PT_LOAD, frame->offset)) continue;
        if (!name) {
            symbols_load(path, STT_FUNC, &symbols);
            name = names_add(&graph->names,
                             library->dlpi_name[0] ? text_after_last(path, '/') : program_invocation_short_name);
        }
        frame->library = name;
        frame->offset -= library->dlpi_addr;
        const struct symbol *symbol = symbols_find(&symbols, frame->offset);
        if (symbol) frame->symbol = names_add(&graph->names, symbol->name);
    }
    symbols_free(&symbols);
    return 0;
}

void backtraces_add_to(struct graph *graph) {
    vec_each(const struct witness, witness, &witnesses) {
        struct live_block block = shadow_get(witness->address);
        struct kept_stack *maker = &kept.items[witness->stack];
        maker->survivors +=
            block.site == maker->stack.site && block.size == maker->stack.size && block.born == witness->born;
    }
    vec_each(const struct kept_stack, maker, &kept) {
        const struct native_stack *stack = &maker->stack;
        for (uint32_t depth = 0; depth < stack->depth; depth++) {
            vec_push(&graph->native_frames, (struct native_frame){.site = stack->site,
                                                                  .depth = depth,
                                                                  .size = stack->size,
                                                                  .offset = stack->frames[depth],
                                                                  .survivors = maker->survivors});
        }
    }
    dl_iterate_phdr(name_frames, graph);
}
