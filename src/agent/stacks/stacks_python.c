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
    FIRST_SLOTS = 1 << 14,
    RECENT = 4096,
    SMALL_BLOCK = 4096
};
/* A compiler makes enough deep stacks to fill the table, and the job's own loop comes after them. Those are abridged.
 */
enum { MOST_WHOLE_STACKS = MOST_STACKS / 4 * 3, RECENTLY_ABRIDGED = 1 << 15 };
enum { EVENTS_PER_CHECK = 31 };

/* The upper half of a hash, and the stack's index plus one. Readers need no lock: a slot is written once. */
static uint64_t *slots;
/* Each stack would take a page of those, so the first ones go here. */
static uint64_t first_slots[FIRST_SLOTS];
static struct known_stack {
    uint64_t hash;
    struct stack stack;
} *stacks;
static uint32_t stack_count;
/* The slots of a loop's stacks lie on hundreds of pages, and these on a few. */
static uint32_t recent[RECENT];
static struct stack *by_positions[RECENT];
/* Like `slots`, but by the hash of the whole stack, and each is written over. */
static uint64_t recently_abridged[RECENTLY_ABRIDGED];

static struct stack no_frame = {.site = SITE_NO_FRAME};
static struct stack importing = {.site = SITE_IMPORT};
/* With tokens, what it allocates counts as the job's work, and a step with no work is not judged. */
static struct stack overflow = {.site = SITE_NO_FRAME, .pooled_site = SITE_OTHER_OBJECTS, .tokens = no_tokens};
static bool imported = true;
/* See stacks_pin_callers(). */
static python_frame *pinned_frame;
static uint64_t pinned_hash;

void stacks_start(void) {
    slots = memory_resize(NULL, 0, SLOTS * sizeof(*slots));
    stacks = stable_table_make(MOST_STACKS * sizeof(*stacks));
}

static struct known_stack *find_in(uint64_t *table, size_t size, uint64_t hash, uint64_t **free_slot) {
    for (size_t at = hash % size;; at = (at + 1) % size) {
        uint64_t slot = __atomic_load_n(&table[at], __ATOMIC_ACQUIRE);
        *free_slot = &table[at];
        if (!slot) return NULL;
        if (slot >> 32 == hash >> 32 && stacks[(uint32_t)slot - 1].hash == hash) return &stacks[(uint32_t)slot - 1];
    }
}

static struct known_stack *find(uint64_t hash, uint64_t **free_slot) {
    struct known_stack *known = find_in(first_slots, FIRST_SLOTS, hash, free_slot);
    return known || RELAXED_GET(stack_count) < FIRST_SLOTS / 2 ? known : find_in(slots, SLOTS, hash, free_slot);
}

struct request {
    uint64_t hash;
    python_frame *top;
    uint32_t under;
    struct stack *stack;
    size_t depth; /* 0 for all of its frames */
};

static void add(void *argument) {
    struct request *request = argument;
    bool abridges = false;
    uint64_t hash = request->hash;
    if (request->depth) {
        stack_builder_read_innermost(request->top, request->depth);
    } else {
        abridges = stack_count >= MOST_WHOLE_STACKS;
        uint64_t key = stack_builder_read(request->top, request->under, abridges);
        if (abridges) hash = key;
    }
    uint64_t *slot = NULL;
    struct known_stack *known = find(hash, &slot);
    if (!known && stack_count == MOST_STACKS) {
        timeline_set_fact(&agent.timeline, FACT_TOO_MANY_STACKS, "yes");
        return;
    }
    if (!known) {
        stable_table_extend(stacks, (stack_count + 1) * sizeof(*stacks));
        known = &stacks[stack_count];
        known->hash = hash;
        stack_builder_finish(&known->stack);
        __atomic_store_n(&stack_count, stack_count + 1, __ATOMIC_RELEASE);
        __atomic_store_n(slot, hash >> 32 << 32 | stack_count, __ATOMIC_RELEASE);
    }
    if (abridges)
        __atomic_store_n(&recently_abridged[request->hash % RECENTLY_ABRIDGED],
                         request->hash >> 32 << 32 | (uint64_t)(known - stacks + 1), __ATOMIC_RELEASE);
    request->stack = &known->stack;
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

static inline uint64_t hash_frames(python_frame *top, uint64_t hash, size_t depth, const python_frame *pinned) {
    size_t count = 0;
    for (python_frame *frame = top; frame && (!depth || count < depth); frame = cpython_caller(frame)) {
        if (frame == pinned) return hash_mix(hash, pinned_hash);
        const PyCodeObject *code = cpython_frame_code(frame);
        if (!code) continue;
        count++;
        /* The name and the line tell a code object from an earlier one at the same address. A notebook's cells all
         * have the same of both. */
        if (UNLIKELY(!(code->co_flags & CO_OPTIMIZED))) hash += cpython_code_mark(code);
        hash =
            hash_mix(hash + (uint32_t)code->co_firstlineno, cpython_frame_position(frame)) + (uintptr_t)code->co_name;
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
    uint64_t abridged = __atomic_load_n(&recently_abridged[request.hash % RECENTLY_ABRIDGED], __ATOMIC_ACQUIRE);
    if (abridged && abridged >> 32 == request.hash >> 32) return &stacks[(uint32_t)abridged - 1].stack;
    if (is_importing(request.top)) return &importing;
    agent_locked(add, &request);
    return request.stack;
}

/* No stack of an import is in the table, so outside one that question can wait for a miss. */
static inline struct stack *look_up_until(python_frame *top, uint32_t under, size_t depth, const python_frame *pinned) {
    if (this_thread.stack == &importing && is_importing(top)) return &importing;
    uint64_t hash = hash_frames(top, under + depth * MOST_SITES, depth, pinned);
    uint32_t index = __atomic_load_n(&recent[hash % RECENT], __ATOMIC_ACQUIRE);
    if (index && stacks[index - 1].hash == hash) return &stacks[index - 1].stack;
    return find_or_add((struct request){hash, top, under, &overflow, depth});
}

static WHOLE APART struct stack *look_up(python_frame *top, uint32_t under) {
    if (agent.mode == MODE_JOB) return look_up_until(top, under, 0, NULL);
    if (RELAXED_GET(agent.counts_by_line)) return look_up_until(top, 0, INNERMOST_FRAMES, NULL);
    return look_up_until(top, under, 0, RELAXED_GET(pinned_frame));
}

void stacks_pin_callers(bool pins) {
    python_frame *caller = pins ? cpython_caller(cpython_top_frame(cpython_this_thread())) : NULL;
    pinned_hash = hash_frames(caller, 0, 0, NULL);
    RELAXED_SET(pinned_frame, caller);
}

static uint64_t hash_positions(const python_frame *top) {
    uint64_t hash = 0;
    for (const python_frame *frame = top; frame; frame = cpython_caller(frame))
        hash = hash * 0x9e3779b97f4a7c15ULL + cpython_frame_position(frame);
    return hash_mix(hash, 0);
}

/* Code that has taken the address of other code would pass for that. So this is only for a move from a steady site:
 * once anything rises there are none, and the blocks that a finding is made of have their true stacks. */
static struct stack *look_up_by_positions(python_frame *top) {
    uint64_t hash = hash_positions(top);
    struct stack *stack = __atomic_load_n(&by_positions[hash % RECENT], __ATOMIC_ACQUIRE);
    if (stack && RELAXED_GET(stack->positions) == hash) return stack;
    stack = look_up(top, 0);
    if (stack == &importing) return stack;
    RELAXED_SET(stack->positions, hash);
    __atomic_store_n(&by_positions[hash % RECENT], stack, __ATOMIC_RELEASE);
    return stack;
}

static struct stack *change_stack(python_frame *top) {
    while (top && !cpython_frame_code(top)) top = cpython_caller(top);
    bool was_steady = this_thread.skips_until;
    this_thread.skips_until = 0;
    if (UNLIKELY(this_thread.runs_own_script)) return &importing;
    struct stack *caller = this_thread.serves_backward ? __atomic_load_n(&backward_caller, __ATOMIC_ACQUIRE) : NULL;
    if (!top) return caller ? caller : &no_frame;
    struct stack *stack = was_steady && !caller ? look_up_by_positions(top) : look_up(top, caller ? caller->site : 0);
    autograd_threads_see_stack(stack);
    this_thread.frame = top;
    this_thread.position = cpython_frame_position(top);
    this_thread.stack = stack;
    /* The end of an import is the moment to see whether it brought PyTorch in. */
    if (RELAXED_GET(imported) != (stack == &importing)) {
        RELAXED_SET(imported, stack == &importing);
        if (stack != &importing) safe_point_request(WANT_LOOK_AROUND);
    }
    return stack;
}

static inline python_frame *top_frame(const PyThreadState *thread) { return thread ? cpython_top_frame(thread) : NULL; }

static inline bool has_not_moved(const python_frame *top) {
    return top && top == this_thread.frame && cpython_frame_position(top) == this_thread.position;
}

/* A helper that is called from two lines in turn has the same frame both times, and may allocate in only one place. */
static APART struct stack *check_callers(python_frame *top) {
    struct stack *before = this_thread.stack;
    struct stack *now = change_stack(top);
    uint8_t doubts = RELAXED_GET(before->doubts);
    if (doubts != LASTING_DOUBTS) RELAXED_SET(before->doubts, now != before ? LASTING_DOUBTS : doubts - (doubts > 0));
    this_thread.unchecked = 0;
    return now;
}

struct stack *stacks_current(size_t size) {
    const PyThreadState *thread = this_thread.skips_until ? this_thread.lasting_state : NULL;
    if (!thread) thread = cpython_this_thread();
    this_thread.lasting_state = cpython_is_lasting(thread) ? thread : NULL;
    python_frame *top = top_frame(thread);
    if (size >= SMALL_BLOCK || !has_not_moved(top)) return change_stack(top);
    bool is_trusted = !RELAXED_GET(this_thread.stack->doubts) && ++this_thread.unchecked < EVENTS_PER_CHECK;
    return is_trusted ? this_thread.stack : check_callers(top);
}

void stacks_run_own_script(bool begins) {
    this_thread.runs_own_script = begins;
    this_thread.frame = NULL;
}

void stacks_doubt_all(void) {
    for (uint32_t i = __atomic_load_n(&stack_count, __ATOMIC_ACQUIRE); i-- > 0;) {
        if (RELAXED_GET(stacks[i].stack.doubts) < FIRST_DOUBTS) RELAXED_SET(stacks[i].stack.doubts, FIRST_DOUBTS);
    }
}

/* The lasting state outlives Python's end, and has no frame by then. */
bool stacks_has_not_moved(void) {
    const PyThreadState *lasting = this_thread.lasting_state;
    if (lasting) return has_not_moved(cpython_top_frame(lasting));
    const python_frame *top = top_frame(cpython_this_thread());
    if (top || !this_thread.serves_backward) return has_not_moved(top);
    return this_thread.settled == __atomic_load_n(&backward_caller, __ATOMIC_ACQUIRE);
}

bool stacks_is_current(const struct stack *stack) {
    return stack && stack == this_thread.stack && !cpython_is_finalizing() && stacks_has_not_moved();
}
