/* Native roots: each library's statics and thread-locals, by name where it has symbols, and the threads' stacks. */
#include "heap/walk.h"

#include <errno.h>
#include <link.h>
#include <sys/param.h>

#include "base/symbols.h"
#include "base/text.h"
#include "foreign/glibc/glibc.h"

#define PROGRAM "/proc/self/exe"

struct region {
    const char *library;
    const char *kind;
    unsigned symbol_type;
    uintptr_t base; /* what the symbols' values count from */
    uintptr_t start;
    uintptr_t end;
};

node_id roots_add(struct walk *walk, const char *kind, const char *name, uint16_t flags) {
    struct node root = {.role = ROLE_ROOT, .flags = NODE_ROOT | flags, .type = walk_name(walk, kind)};
    root.detail = walk_name(walk, name);
    return graph_add_node(walk->graph, root);
}

/* The bound goes on the ring's own block, since the recorder's other tables have none. */
static void read_flight_recorder(struct walk *walk, uintptr_t recorder) {
    struct torch_ring ring = torch_flight_recorder_ring(&walk->memory, recorder);
    node_id entries = ring.entries ? blocks_find_start(walk, ring.entries) : 0;
    if (!entries) return;
    graph_declare_bound(walk_node(walk, entries), BOUND_FLIGHT_RECORDER, (double)ring.limit);
    walk_node(walk, entries)->length = (uint32_t)ring.items;
}

/* One root for each symbol that points to anything, and one for the rest of the region. */
static void scan_region(struct walk *walk, const void *argument) {
    const struct region *region = argument;
    if (region->start >= region->end || !mappings_cover(&walk->memory, region->start, region->end - region->start))
        return;
    struct symbols symbols = {0};
    const struct symbol *current = NULL;
    node_id named = 0;
    node_id unnamed = 0;
    bool has_free_lists = text_starts_with(text_after_last(region->library, '/'), "libc.so");
    for (uintptr_t at = roundup(region->start, WORD); at + WORD <= region->end; at += WORD) {
        struct edge edge = natives_guess(walk, word_at(at));
        if (!edge.to || (has_free_lists && (edge.flags & EDGE_INTERIOR))) continue;
        if (!unnamed) {
            symbols_load(region->library, region->symbol_type, &symbols);
            unnamed = roots_add(walk, region->symbol_type == STT_TLS ? "thread-local data of" : "static data of",
                                text_equal(region->library, PROGRAM) ? program_invocation_short_name
                                                                     : text_after_last(region->library, '/'),
                                0);
        }
        const struct symbol *symbol = symbols_find(&symbols, at - region->base);
        /* Python 3.9's are arrays, whose unused ends point to whatever has come to lie there. */
        if (symbol && text_starts_with(symbol->name, "free_list") && (walk_node(walk, edge.to)->flags & NODE_PYTHON))
            continue;
        if (symbol && symbol != current) {
            named = roots_add(walk, region->kind, symbol->name,
                              text_equal(symbol->name, "_PyRuntime") ? NODE_DOUBTFUL | NODE_LAST_RESORT : NODE_MANGLED);
            current = symbol;
            if (torch_is_flight_recorder(symbol->name)) read_flight_recorder(walk, word_at(at));
        }
        edge.from = symbol ? named : unnamed;
        allocator_tables_see_root(walk, edge.from, region->library);
        /* The interpreter's states are roots of their own, wherever they lie. */
        if (at - walk->interpreter >= walk->interpreter_size) graph_add_edge(walk->graph, edge);
    }
    symbols_free(&symbols);
}

static void scan_thread_locals(struct walk *walk, const char *library, size_t module, size_t size) {
    vec_each(const uintptr_t, thread, &walk->threads) {
        uintptr_t start = glibc_thread_local_block(&walk->memory, *thread, module);
        if (!start) continue;
        node_id block = blocks_find(walk, start);
        if (block) walk_state(walk, block)->scan_size = 0;
        guard_call(walk, scan_region, &(struct region){library, "thread-local", STT_TLS, start, start, start + size});
    }
}

static int scan_library(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    const char *library = info->dlpi_name[0] ? info->dlpi_name : PROGRAM;
    if (strstr(library, "/libstanch_")) return 0;
    const ElfW(Phdr) *end = info->dlpi_phdr + info->dlpi_phnum;
    uintptr_t constants_end = 0;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < end; segment++) {
        if (segment->p_type == PT_GNU_RELRO) constants_end = info->dlpi_addr + segment->p_vaddr + segment->p_memsz;
    }
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < end; segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;
        struct region data = {
            library, "static", STT_OBJECT, info->dlpi_addr, MAX(start, constants_end), start + segment->p_memsz};
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W)) guard_call(context, scan_region, &data);
        if (segment->p_type == PT_TLS) scan_thread_locals(context, library, info->dlpi_tls_modid, segment->p_memsz);
    }
    return 0;
}

static void scan_stack(struct walk *walk, const void *argument) {
    const struct mapping *stack = argument;
    uintptr_t in_use = walk->heap->stack_in_use;
    uintptr_t start = in_use >= stack->start && in_use < stack->end ? in_use : stack->start;
    natives_scan_range(walk, roots_add(walk, "C stack", "", NODE_DOUBTFUL), start, stack->end);
}

void statics_add_roots(struct walk *walk) {
    dl_iterate_phdr(scan_library, walk);
    /* This code runs on a stack of the agent's, which lies among the agent's statics. */
    const struct mapping *own = mappings_find(&walk->memory, (uintptr_t)__builtin_frame_address(0));
    vec_each(const struct mapping, mapping, &walk->memory) {
        if (mapping->stack && mapping != own) guard_call(walk, scan_stack, mapping);
    }
    /* The first thread's descriptor, unlike the others', is not on its stack. */
    vec_each(const uintptr_t, thread, &walk->threads) {
        const struct mapping *home = mappings_find(&walk->memory, *thread);
        if (!home || home->stack) continue;
        guard_call(walk, scan_stack,
                   &(struct mapping){.start = *thread, .end = MIN(*thread + GLIBC_THREAD_DESCRIPTOR_SIZE, home->end)});
    }
}
