#include "agent/native_stacks.h"

#include <link.h>
#include <unwind.h>

#include "base/hash.h"
#include "base/text.h"
#include "heap/symbols.h"

enum { ALLOCATIONS_PER_SITE = 128, MOST_ALLOCATIONS = 32768, DEEPEST = 16 };

struct native_stack {
    uint32_t site;
    uint32_t depth;
    uint64_t size;
    uintptr_t frames[DEEPEST];
};

static struct map asked;
static struct map seen;
static VEC(struct native_stack) kept;

void native_stacks_want(uint32_t site) {
    struct stack *stack = stacks_of_site(site);
    if (!stack || asked.count * ALLOCATIONS_PER_SITE >= MOST_ALLOCATIONS || (*map_slot(&asked, stack->site))++) return;
    RELAXED_SET(stack->native_stacks_wanted, ALLOCATIONS_PER_SITE);
}

/* The linker defines these two. */
extern const char __ehdr_start[], etext[]; /* NOLINT(bugprone-reserved-identifier) */

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
    struct native_stack *stack = argument;
    uintptr_t call = _Unwind_GetIP(context) - 1;
    if (call < (uintptr_t)__ehdr_start || call >= (uintptr_t)etext) stack->frames[stack->depth++] = call;
    return stack->depth < DEEPEST ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void keep(void *argument) {
    const struct native_stack *stack = argument;
    if (!(*map_slot(&seen, hash_bytes(0, argument, sizeof(*stack))))++) vec_push(&kept, *stack);
}

void native_stacks_capture(struct stack *stack, uint32_t site, size_t size) {
    uint32_t left = RELAXED_GET(stack->native_stacks_wanted);
    RELAXED_SET(stack->native_stacks_wanted, left - (left > 0));
    struct native_stack native = {.site = site, .size = size};
    _Unwind_Backtrace(add_frame, &native);
    agent_locked(keep, &native);
}

static bool holds_code_at(const struct dl_phdr_info *library, uintptr_t address) {
    for (const ElfW(Phdr) *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD && address - library->dlpi_addr - segment->p_vaddr < segment->p_memsz) return true;
    }
    return false;
}

/* Until its library is found, a frame's offset is its address. */
static int name_frames(struct dl_phdr_info *library, size_t size, void *argument) {
    (void)size;
    struct graph *graph = argument;
    const char *path = library->dlpi_name[0] ? library->dlpi_name : "/proc/self/exe";
    struct symbols symbols = {0};
    name_id name = 0;
    vec_each(struct native_frame, frame, &graph->native_frames) {
        if (frame->library || !holds_code_at(library, frame->offset)) continue;
        if (!name) {
            symbols_load(path, STT_FUNC, &symbols);
            name = names_add(&graph->names, library->dlpi_name[0] ? text_after_last(path, '/') : "python");
        }
        frame->library = name;
        frame->offset -= library->dlpi_addr;
        const struct symbol *symbol = symbols_find(&symbols, frame->offset);
        if (symbol) frame->symbol = names_add(&graph->names, symbol->name);
    }
    symbols_free(&symbols);
    return 0;
}

void native_stacks_add_to(struct graph *graph) {
    vec_each(const struct native_stack, stack, &kept) {
        for (uint32_t depth = 0; depth < stack->depth; depth++) {
            vec_push(&graph->native_frames, (struct native_frame){.site = stack->site, .depth = depth, .size = stack->size, .offset = stack->frames[depth]});
        }
    }
    dl_iterate_phdr(name_frames, graph);
}
