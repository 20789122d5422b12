/* The fast half: from the thread's frames to a stack that is already known. stack_builder.c describes new ones. */
#include "foreign/cpython/cpython.h"

#include "agent/stacks/stacks.h"

#include "agent/core/safe_point.h"
#include "agent/core/stable_table.h"
#include "agent/ledger/ledger.h"
#include "agent/ledger/sites.h"
#include "agent/stacks/autograd_threads.h"
#include "agent/stacks/stack_builder.h"
#include "base/hash.h"
#include "record/facts.h"

enum {
    MOST_STACKS = (MOST_SITES - SITE_FIRST_STACK) / SITES_IN_A_PAIR,
    SLOTS = MOST_SITES,
    RECENT = 4096,
    SMALL_BLOCK = 4096
};
enum { STACKS_PER_FRAME = 256 };

/* The upper half of a hash, and the stack's index plus one. Readers need no lock: a slot is written once. */
static uint64_t *slots;
static struct known_stack {
    uint64_t hash;
    struct stack stack;
} *stacks;
static uint32_t stack_count;
/* The slots of a loop's stacks lie on hundreds of pages, and these on a few. */
static uint32_t recent[RECENT];

static struct stack no_frame = {.site = SITE_NO_FRAME};
static struct stack importing = {.site = SITE_IMPORT};
/* With tokens, what it allocates counts as the job's work, and a step with no work is not judged. */
static struct stack overflow = {.site = SITE_NO_FRAME, .pooled_site = SITE_OTHER_OBJECTS, .tokens = no_tokens};
static bool imported = true;

void stacks_start(void) {
    slots = memory_resize(NULL, 0, SLOTS * sizeof(*slots));
    stacks = stable_table_make(MOST_STACKS * sizeof(*stacks));
}

static struct known_stack *find(uint64_t hash, uint64_t **free_slot) {
    for (size_t at = hash % SLOTS;; at = (at + 1) % SLOTS) {
        uint64_t slot = __atomic_load_n(&slots[at], __ATOMIC_ACQUIRE);
        *free_slot = &slots[at];
        if (!slot) return NULL;
        if (slot >> 32 == hash >> 32 && stacks[(uint32_t)slot - 1].hash == hash) return &stacks[(uint32_t)slot - 1];
    }
}

struct request {
    uint64_t hash;
    python_frame *top;
    uint32_t under;
    struct stack *stack;
};

/* A compiler makes enough deep stacks to fill the table, and the job's own loop comes after them. So the fuller it is,
 * the fewer frames a new stack may have. */
static bool has_room_for(python_frame *top) {
    if (RELAXED_GET(stack_count) < MOST_STACKS / 2) return true;
    uint32_t left = (MOST_STACKS - RELAXED_GET(stack_count)) / STACKS_PER_FRAME;
    for (python_frame *frame = top; frame && left; frame = cpython_caller(frame)) left--;
    return left > 0;
}

static void add(void *argument) {
    struct request *request = argument;
    uint64_t *slot = NULL;
    struct known_stack *known = find(request->hash, &slot);
    if (!known && stack_count < MOST_STACKS) {
        stable_table_extend(stacks, (stack_count + 1) * sizeof(*stacks));
        known = &stacks[stack_count];
        known->hash = request->hash;
        stack_builder_describe(request->top, request->under, &known->stack);
        RELAXED_SET(stack_count, stack_count + 1);
        __atomic_store_n(slot, request->hash >> 32 << 32 | stack_count, __ATOMIC_RELEASE);
    }
    if (known) request->stack = &known->stack;
}

static void find_refusal(void *found) { *(bool *)found = timeline_fact(&agent.timeline, FACT_TOO_MANY_STACKS)[0]; }

/* Each session and each forked child has a timeline of its own. */
static void record_refusal(void) {
    bool found = true;
    agent_locked_briefly(find_refusal, &found);
    if (!found) recording_set_fact(FACT_TOO_MANY_STACKS, "yes");
}

/* Imports allocate millions of times, so the answer for the latest file is kept, in the pointer's lowest bit. */
static bool is_user_module(const PyCodeObject *code) {
    static uintptr_t latest;
    uintptr_t known = RELAXED_GET(latest);
    if ((known & ~(uintptr_t)1) != (uintptr_t)code->co_filename) {
        known = (uintptr_t)code->co_filename | cpython_is_users_file(code->co_filename);
        RELAXED_SET(latest, known);
    }
    return known & 1;
}

/* What a library allocates while it is imported is all one site: it happens once, under a great many stacks. */
static bool is_importing(python_frame *top) {
    const PyCodeObject *inner = NULL;
    for (python_frame *frame = top; frame; frame = cpython_caller(frame)) {
        const PyCodeObject *code = cpython_frame_code(frame);
        if (!code) continue;
        if (cpython_is_importer(code->co_filename)) return !inner || !is_user_module(inner);
        inner = code;
    }
    return false;
}

static uint64_t hash_frames(python_frame *top, uint64_t hash) {
    for (python_frame *frame = top; frame; frame = cpython_caller(frame)) {
        const PyCodeObject *code = cpython_frame_code(frame);
        if (!code) continue;
        /* The name and the line tell a code object from an earlier one at the same address. */
        uint64_t offset = (uint32_t)cpython_frame_offset(frame, code);
        uint64_t place = offset << 40 ^ (uint64_t)code->co_firstlineno << 24;
        hash = hash_mix(hash, (uintptr_t)code ^ place) + (uintptr_t)code->co_name;
    }
    return hash_mix(hash, 0);
}

static APART struct stack *find_or_add(struct request request) {
    uint64_t *slot = NULL;
    struct known_stack *known = find(request.hash, &slot);
    if (known) {
        __atomic_store_n(&recent[request.hash % RECENT], (uint32_t)(known - stacks) + 1, __ATOMIC_RELEASE);
        return &known->stack;
    }
    if (is_importing(request.top)) return &importing;
    if (has_room_for(request.top))
        agent_locked(add, &request);
    else
        record_refusal();
    return request.stack;
}

/* No stack of an import is in the table, so outside one that question can wait for a miss. */
static struct stack *look_up(python_frame *top, uint32_t under) {
    if (this_thread.stack == &importing && is_importing(top)) return &importing;
    uint64_t hash = hash_frames(top, under);
    uint32_t index = __atomic_load_n(&recent[hash % RECENT], __ATOMIC_ACQUIRE);
    if (index && stacks[index - 1].hash == hash) return &stacks[index - 1].stack;
    return find_or_add((struct request){hash, top, under, &overflow});
}

static struct stack *change_stack(python_frame *top) {
    while (top && !cpython_frame_code(top)) top = cpython_caller(top);
    struct stack *caller = this_thread.serves_backward ? __atomic_load_n(&backward_caller, __ATOMIC_ACQUIRE) : NULL;
    if (!top) return caller ? caller : &no_frame;
    struct stack *stack = look_up(top, caller ? caller->site : 0);
    autograd_threads_see_stack(stack);
    const PyCodeObject *code = cpython_frame_code(top);
    this_thread.frame = top;
    this_thread.code = code;
    this_thread.offset = cpython_frame_offset(top, code);
    this_thread.stack = stack;
    /* The end of an import is the moment to see whether it brought PyTorch in. */
    if (RELAXED_GET(imported) != (stack == &importing)) {
        RELAXED_SET(imported, stack == &importing);
        if (stack != &importing) safe_point_request(WANT_LOOK_AROUND);
    }
    return stack;
}

static inline python_frame *top_frame(void) {
    const PyThreadState *thread = cpython_this_thread();
    return thread ? cpython_top_frame(thread) : NULL;
}

static inline bool has_not_moved(const python_frame *top) {
    const PyCodeObject *code = top && top == this_thread.frame ? cpython_frame_code(top) : NULL;
    return code && code == this_thread.code && cpython_frame_offset(top, code) == this_thread.offset;
}

struct stack *stacks_current(size_t size) {
    python_frame *top = top_frame();
    return size < SMALL_BLOCK && has_not_moved(top) ? this_thread.stack : change_stack(top);
}

bool stacks_is_current(const struct stack *stack) { return stack == this_thread.stack && has_not_moved(top_frame()); }
