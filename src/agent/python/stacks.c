/* The fast half: from the thread's frames to a stack that is already known. stack_builder.c describes new ones. */
#include "agent/stacks.h"

#include "agent/ledger.h"
#include "agent/python/backward.h"
#include "agent/safe_point.h"
#include "agent/python/stack_builder.h"
#include "base/hash.h"
#include "heap/user_code.h"

enum { MOST_STACKS = (MOST_SITES - SITE_FIRST_STACK) / 2, SLOTS = MOST_SITES, SMALL_BLOCK = 4096 };

/* The upper half of a hash, and the stack's index plus one. Readers need no lock: a slot is written once. */
static uint64_t *slots;
static struct known_stack {
    uint64_t hash;
    struct stack stack;
} *stacks;
static uint32_t stack_count;

static struct stack no_frame = {.site = SITE_NO_FRAME};
static struct stack importing = {.site = SITE_IMPORT};
static struct stack overflow = {.site = SITE_NO_FRAME, .pooled_site = SITE_OTHER_OBJECTS};
static bool imported = true;

void stacks_start(void) {
    slots = memory_resize(NULL, 0, SLOTS * sizeof(*slots));
    stacks = memory_resize(NULL, 0, MOST_STACKS * sizeof(*stacks));
}

static struct stack *find(uint64_t hash, uint64_t **free_slot) {
    for (size_t at = hash % SLOTS;; at = (at + 1) % SLOTS) {
        uint64_t slot = __atomic_load_n(&slots[at], __ATOMIC_ACQUIRE);
        *free_slot = &slots[at];
        if (!slot) return NULL;
        if (slot >> 32 == hash >> 32 && stacks[(uint32_t)slot - 1].hash == hash)
            return &stacks[(uint32_t)slot - 1].stack;
    }
}

struct request {
    uint64_t hash;
    python_frame *top;
    uint32_t under;
    struct stack *stack;
};

static void add(void *argument) {
    struct request *request = argument;
    uint64_t *slot = NULL;
    struct stack *stack = find(request->hash, &slot);
    if (!stack && stack_count < MOST_STACKS) {
        stacks[stack_count].hash = request->hash;
        stack = &stacks[stack_count].stack;
        stack_builder_describe(request->top, request->under, stack);
        __atomic_store_n(slot, request->hash >> 32 << 32 | ++stack_count, __ATOMIC_RELEASE);
    }
    if (stack) request->stack = stack;
}

/* Imports allocate millions of times, so the answer for the latest file is kept, in the pointer's lowest bit. */
static bool is_user_module(const PyCodeObject *code) {
    static uintptr_t latest;
    uintptr_t known = RELAXED_GET(latest);
    if ((known & ~(uintptr_t)1) != (uintptr_t)code->co_filename) {
        known = (uintptr_t)code->co_filename | user_code_is_file(code->co_filename);
        RELAXED_SET(latest, known);
    }
    return known & 1;
}

/* What a library allocates while it is imported is all one site: it happens once, under a great many stacks. */
static struct stack *look_up(python_frame *top, uint32_t under) {
    uint64_t hash = under;
    const PyCodeObject *inner = NULL;
    bool in_user_module = false;
    for (python_frame *frame = top; frame; frame = cpython_caller(frame)) {
        const PyCodeObject *code = cpython_frame_code(frame);
        if (!code) continue;
        if (!in_user_module && user_code_is_importer(code->co_filename)) {
            in_user_module = inner && is_user_module(inner);
            if (!in_user_module) return &importing;
        }
        /* The name and the line tell a code object from an earlier one at the same address. */
        uint64_t place = (uint64_t)(uint32_t)cpython_frame_offset(frame, code) << 40 ^ (uint64_t)code->co_firstlineno
                                                                                           << 24;
        hash = hash_mix(hash, (uintptr_t)code ^ place) + (uintptr_t)code->co_name;
        inner = code;
    }
    uint64_t *slot = NULL;
    struct request request = {hash_mix(hash, 0), top, under, &overflow};
    struct stack *stack = find(request.hash, &slot);
    if (!stack && RELAXED_GET(stack_count) < MOST_STACKS) agent_locked(add, &request);
    return stack ? stack : request.stack;
}

struct stack *stacks_current(size_t size) {
    PyThreadState *thread = cpython_this_thread();
    python_frame *top = thread ? cpython_top_frame(thread) : NULL;
    while (top && !cpython_frame_code(top)) top = cpython_caller(top);
    struct stack *caller = this_thread.serves_backward ? RELAXED_GET(backward_caller) : NULL;
    if (!top) return caller ? caller : &no_frame;
    const PyCodeObject *code = cpython_frame_code(top);
    int offset = cpython_frame_offset(top, code);
    if (size < SMALL_BLOCK && top == this_thread.frame && code == this_thread.code && offset == this_thread.offset)
        return this_thread.stack;

    struct stack *stack = look_up(top, caller ? caller->site : 0);
    backward_see_stack(stack);
    this_thread.frame = top;
    this_thread.code = code;
    this_thread.offset = offset;
    this_thread.stack = stack;
    /* The end of an import is the moment to see whether it brought PyTorch in. */
    if (RELAXED_GET(imported) != (stack == &importing)) {
        RELAXED_SET(imported, stack == &importing);
        if (stack != &importing) safe_point_request(WANT_LOOK_AROUND);
    }
    return stack;
}
