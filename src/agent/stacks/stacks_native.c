/* Native stacks. Unwinding is slow, so each stack remembers where its return addresses lay, and is known again by
 * finding them there. */
#include "agent/stacks/stacks.h"

#include <unwind.h>

#include "agent/core/stable_table.h"
#include "agent/ledger/sites.h"
#include "agent/steps/turns.h"
#include "base/elf.h"
#include "base/hash.h"
#include "base/mappings.h"
#include "base/text.h"
#include "foreign/glibc/glibc.h"

enum { DEEPEST = 32, MOST_TRACES = 1 << 16, BUCKETS = 1 << 14, LONGEST_SEARCH = 128 };

struct trace {
    uintptr_t bottom; /* with `thread`, it says that the places were within this very stack */
    pthread_t thread;
    uint32_t depth;
    uint32_t next; /* in its bucket, as an index plus one */
    struct stack *stack;
    uint32_t places[DEEPEST];
    uintptr_t returns[DEEPEST];
};

/* Neither these nor the stacks ever move, so readers need no lock. */
static struct trace *traces;
static uint32_t trace_count;
static uint32_t buckets[BUCKETS];
static struct stack *stacks;
static uint32_t stack_count;
static struct map stack_of_returns;
static char program[PATH_MAX];

static struct stack overflow = {.site = SITE_NO_FRAME, .tokens = no_tokens};

void stacks_start(void) {
    traces = stable_table_make(MOST_TRACES * sizeof(*traces));
    stacks = stable_table_make(MOST_TRACES * sizeof(*stacks));
    if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0) TEXT_SET(program, "%s", program_invocation_name);
}

struct request {
    struct trace trace;
    bool can_be_known;
    uint32_t *bucket;
    struct dl_phdr_info libraries[DEEPEST];
};

/* The linker defines these two. */
extern const char __ehdr_start[], etext[]; /* NOLINT(bugprone-reserved-identifier) */

/* On x86-64 a call leaves its return address just below the caller's frame. Elsewhere every stack is unwound. */
static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
    struct request *request = argument;
    struct trace *trace = &request->trace;
    uintptr_t address = _Unwind_GetIP(context);
    if (!address || (address >= (uintptr_t)__ehdr_start && address < (uintptr_t)etext)) return _URC_NO_REASON;
    uintptr_t place = _Unwind_GetCFA(context) - WORD - trace->bottom;
    request->can_be_known &= place < UINT32_MAX && word_at(trace->bottom + place) == address;
    trace->places[trace->depth] = (uint32_t)place;
    trace->returns[trace->depth++] = address;
    return trace->depth < DEEPEST ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static uint64_t hash_returns(const struct trace *trace) {
    uint64_t hash = 0;
    for (uint32_t i = 0; i < trace->depth; i++) hash = hash_mix(hash, trace->returns[i]);
    return hash;
}

static void describe(const struct request *request, struct stack *out) {
    uint32_t frame = 0;
    uint32_t own = 0;
    for (uint32_t i = request->trace.depth; i-- > 0;) {
        const struct dl_phdr_info *library = &request->libraries[i];
        if (!library->dlpi_name || strstr(library->dlpi_name, "/libstanch_")) continue;
        const char *path = library->dlpi_name[0] ? library->dlpi_name : program;
        uint32_t location =
            sites_add_location((struct location){.file = names_add(&agent.timeline.names, path),
                                                 .user = path == program || !elf_is_systems(path),
                                                 .offset = request->trace.returns[i] - 1 - library->dlpi_addr});
        frame = sites_add_frame(frame, location);
        /* The outermost frame is _start's, and the next of the program's own is nearest to its main loop. */
        if (!own && i + 1 < request->trace.depth && agent.timeline.locations.items[location].user) own = location;
    }
    *out = (struct stack){.site = sites_add(frame, (struct site){.frame = frame}), .tokens = no_tokens};
    out->loops[0].loop = own ? turns_loop(frame, (struct clock){.location = own}, false) : NULL;
    out->loop_count = out->loops[0].loop != NULL;
}

static void remember(void *argument) {
    struct request *request = argument;
    uint32_t index = map_get(&stack_of_returns, hash_returns(&request->trace));
    if (!index) return;
    request->trace.stack = &stacks[index - 1];
    if (!request->can_be_known || trace_count == MOST_TRACES) return;
    request->trace.next = *request->bucket;
    stable_table_extend(traces, (trace_count + 1) * sizeof(*traces));
    traces[trace_count++] = request->trace;
    __atomic_store_n(request->bucket, trace_count, __ATOMIC_RELEASE);
}

static void add(void *argument) {
    const struct request *request = argument;
    uint64_t hash = hash_returns(&request->trace);
    if (!map_get(&stack_of_returns, hash) && stack_count < MOST_TRACES) {
        stable_table_extend(stacks, (stack_count + 1) * sizeof(*stacks));
        describe(request, &stacks[stack_count]);
        RELAXED_SET(stack_count, stack_count + 1);
        *map_slot(&stack_of_returns, hash) = stack_count;
    }
    remember(argument);
}

static __attribute__((noinline)) struct stack *unwind(uintptr_t bottom, uint32_t *bucket, bool has_room) {
    struct request request = {
        .trace = {.bottom = bottom, .thread = pthread_self()}, .can_be_known = has_room, .bucket = bucket};
    _Unwind_Backtrace(add_frame, &request);
    agent_locked_briefly(remember, &request);
    if (request.trace.stack || RELAXED_GET(stack_count) == MOST_TRACES) return request.trace.stack;
    bool held = loader_hold(LOADER_LIST);
    for (uint32_t i = 0; i < request.trace.depth; i++) {
        if (!held || !elf_library_at(request.trace.returns[i], &request.libraries[i]))
            request.libraries[i].dlpi_name = NULL;
    }
    if (held) loader_release(LOADER_LIST);
    agent_locked(add, &request);
    return request.trace.stack;
}

static bool is_current(const struct trace *trace, uintptr_t bottom) {
    if (trace->bottom != bottom || trace->thread != pthread_self()) return false;
    for (uint32_t i = 0; i < trace->depth; i++) {
        if (word_at(bottom + trace->places[i]) != trace->returns[i]) return false;
    }
    return true;
}

struct stack *stacks_current(size_t size) {
    (void)size;
    uintptr_t bottom = (uintptr_t)__builtin_frame_address(0);
    uint32_t *bucket = &buckets[hash_mix(0, bottom) % BUCKETS];
    size_t searched = 0;
    for (uint32_t index = __atomic_load_n(bucket, __ATOMIC_ACQUIRE); index;
         index = traces[index - 1].next, searched++) {
        if (is_current(&traces[index - 1], bottom)) return traces[index - 1].stack;
    }
    struct stack *stack = unwind(bottom, bucket, searched < LONGEST_SEARCH);
    return stack ? stack : &overflow;
}

bool stacks_has_not_moved(void) { return false; }

bool stacks_is_current(const struct stack *stack) {
    (void)stack;
    return false;
}
