#include "foreign/cpython/cpython.h"

#include "agent/stacks/stack_builder.h"

#include <sys/param.h>

#include "agent/core/identity.h"
#include "agent/core/safe_point.h"
#include "agent/ledger/sites.h"
#include "agent/stacks/dispatchers.h"
#include "agent/steps/turns.h"
#include "base/hash.h"
#include "base/stamp.h"
#include "base/text.h"
#include "record/facts.h"

/* A library's loops matter only where the user has none around them, and then only the outermost. */
enum {
    MOST_LIBRARY_LOOPS = 2,
    DEEPEST_NESTING = 8,
    FURTHEST_ITERATOR = 3,
    MOST_TOKENS = 96,
    MOST_CALLERS = 32,
    TOKEN_CHUNK = 1 << 20
};

/* What is worked out once for each instruction. */
struct place {
    uint32_t location;
    uint64_t expression;
    uint32_t loop_count;
    int loop_starts[DEEPEST_NESTING];
    uint8_t iterators[DEEPEST_NESTING];
    uint8_t dispatches; /* an enum calls */
    bool user;
    bool in_handler;
    bool is_importer;
    bool begins_child;
    bool is_main;
    bool is_generated; /* as the methods of a dataclass or a named tuple are */
    struct torch_function torch;
};

static struct map places_by_hash;
static VEC(struct place) places;
static VEC(python_frame *) frames;

static name_id name_of(PyObject *string) {
    char name[PATH_MAX];
    cpython_text(string, name, sizeof(name));
    return names_add(&agent.timeline.names, name);
}

static uint32_t stamp_of(name_id file, bool user) {
    static struct map stamps;
    uint32_t *stamp = map_slot(&stamps, hash_pair(file, user));
    if (!*stamp) *stamp = stamp_of_file(names_get(&agent.timeline.names, file), user);
    return *stamp;
}

static uint32_t location_of(PyCodeObject *code, int offset) {
    int line = offset < 0 ? code->co_firstlineno : PyCode_Addr2Line(code, offset);
    struct location location = {.file = name_of(code->co_filename),
                                .line = (uint32_t)MAX(line, 0),
                                .user = cpython_is_users_file(code->co_filename)};
    location.function = name_of(code->co_name);
    location.stamp = stamp_of(location.file, location.user);
    return sites_add_location(location);
}

static uint64_t identity_of(const PyCodeObject *code) {
    return hash_mix(hash_pair((uintptr_t)code, (uintptr_t)code->co_name),
                    cpython_code_mark(code) + (uint64_t)code->co_firstlineno);
}

static struct place place_of(PyCodeObject *code, int offset) {
    uint64_t hash = hash_mix(identity_of(code), (uint32_t)offset);
    uint32_t known = map_get(&places_by_hash, hash);
    if (known) return places.items[known - 1];
    struct place place = {.location = location_of(code, offset), .is_importer = cpython_is_importer(code->co_filename)};
    place.expression = hash_pair(place.location, cpython_expression_at(code, offset));
    const struct location *location = &agent.timeline.locations.items[place.location];
    place.user = location->user;
    char file[PATH_MAX];
    char function[64];
    cpython_text(code->co_filename, file, sizeof(file));
    cpython_text(code->co_name, function, sizeof(function));
    place.torch = torch_function_of(file, function);
    /* These start a device or load a library, with no import to end. */
    if (place.torch.may_start_device || strstr(file, "/warp/") || strstr(file, "/ctypes/"))
        safe_point_request(WANT_LOOK_AROUND);
    place.begins_child = text_equal(function, "_bootstrap") && text_ends_with(file, "/process.py");
    place.dispatches = place.user ? CALLS_NONE : dispatchers_find(file);
    place.is_generated = text_equal(file, "<string>");
    place.is_main = place.user && text_equal(function, "main");
    identity_see_function(file, function);
    struct code_range loops[DEEPEST_NESTING];
    place.loop_count = (uint32_t)cpython_loops_at(code, offset, loops, DEEPEST_NESTING, &place.in_handler);
    for (size_t i = 0; i < place.loop_count; i++) {
        place.loop_starts[i] = loops[i].start;
        place.iterators[i] = place.loop_count < DEEPEST_NESTING ? cpython_iterators_at(code, offset, loops, i + 1) : 0;
    }
    vec_push(&places, place);
    *map_slot(&places_by_hash, hash) = (uint32_t)places.count;
    return place;
}

/* Other threads read tokens without the lock, so they never move. */
static const struct token *keep_tokens(const struct token *tokens, size_t count) {
    static struct token *spare;
    static size_t spare_count;
    if (!spare || spare_count < count) {
        spare = memory_resize(NULL, 0, TOKEN_CHUNK);
        spare_count = TOKEN_CHUNK / sizeof(*spare);
    }
    spare_count -= count;
    return memcpy(spare + spare_count, tokens, count * sizeof(*tokens));
}

static struct builder {
    struct stack stack;
    struct token tokens[MOST_TOKENS];
    uint64_t context; /* the hash of the frames so far */
    uint64_t key;     /* and of those that are kept */
    uint64_t expressions;
    struct site site;
    struct {
        const void *code;
        uint64_t context;
    } callers[MOST_CALLERS]; /* the user's */
    size_t caller_count;
    uint32_t users_clock; /* of the user's innermost loop so far */
    size_t library_loops;
    enum calls dispatches; /* the libraries since the user's last frame */
    bool in_user_loop;
    bool in_module; /* a loop in a forward pass goes over layers, not steps */
    bool has_gap;
} builder;

/* Tokens before the first loop would never be compared, so they are left out. */
static void add_token(struct token token) {
    if (builder.stack.loop_count && builder.stack.token_count < MOST_TOKENS)
        builder.tokens[builder.stack.token_count++] = token;
}

static uint32_t hash_tokens(void) {
    uint64_t hash = 0;
    for (const struct token *token = builder.tokens; token < builder.tokens + builder.stack.token_count; token++)
        hash = hash_mix(hash_mix(hash, (uintptr_t)token->code), (uint32_t)token->offset);
    return (uint32_t)hash;
}

static void add_loop(uint64_t identity, struct clock clock, const PyCodeObject *code, uint8_t iterators) {
    struct stack *stack = &builder.stack;
    if (builder.in_module || stack->loop_count == MOST_LOOPS_PER_STACK ||
        stack->token_count + DEEPEST_NESTING >= MOST_TOKENS)
        return;
    struct loop *loop =
        turns_loop(identity, clock, code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR));
    for (size_t i = 0; i < stack->loop_count; i++) loop = stack->loops[i].loop == loop ? NULL : loop;
    if (!loop) return;
    if (frames.count > FURTHEST_ITERATOR) iterators = 0;
    stack->has_iterators |= iterators != 0;
    stack->loops[stack->loop_count++] = (__typeof__(*stack->loops)){loop, hash_tokens(), stack->token_count,
                                                                    (uint8_t)MIN(frames.count, UINT8_MAX), iterators};
    builder.site.clock = turns_clock(loop);
    builder.key = hash_mix(builder.key, identity);
}

/* Ray's main loop is in C++, so no frame shows that it dispatches. */
static void add_call(PyCodeObject *code) {
    if (identity_is(ROLE_RAY) && !builder.stack.is_users) builder.dispatches = MAX(builder.dispatches, CALLS_TASKS);
    if (!builder.dispatches || !(code->co_flags & CO_OPTIMIZED)) return;
    struct clock clock = {location_of(code, -1), builder.users_clock, .calls = (uint8_t)builder.dispatches};
    add_loop(hash_pair(clock.outer, clock.location), clock, code, 0);
    add_token((struct token){code, 0, true, false});
}

static void add_loops(PyCodeObject *code, const struct place *place, bool called_once) {
    for (size_t i = 0; i < place->loop_count; i++) {
        int start = place->loop_starts[i];
        uint32_t outer = builder.stack.loop_count ? builder.site.clock : 0;
        if (place->user || (!builder.in_user_loop && builder.library_loops++ < MOST_LIBRARY_LOOPS))
            add_loop(hash_mix(builder.context ^ identity_of(code), (uint64_t)start),
                     (struct clock){.location = location_of(code, start), .outer = outer}, code, place->iterators[i]);
        builder.in_user_loop |= place->user;
        if (place->user && builder.stack.loop_count) builder.users_clock = builder.site.clock;
        add_token((struct token){code, start, true, called_once});
    }
}

static void see_torch(const PyCodeObject *code, struct torch_function torch) {
    struct stack *stack = &builder.stack;
    if (torch.steps_optimizer && !stack->optimizer_step) {
        stack->optimizer_step = code;
        stack->optimizer_caller = builder.context;
        builder.key = hash_mix(builder.key, builder.context);
    }
    builder.in_module |= torch.calls_module;
    stack->runs_backward = torch.in_autograd;
    stack->under_engine |= stack->calls_engine;
    stack->calls_engine = torch.calls_engine;
    stack->makes_optimizer |= torch.makes_optimizer;
    if (torch.builds_module) stack->model_signs |= MODEL_SIGN_MADE;
    if (torch.runs_forward || torch.makes_optimizer) stack->model_signs |= MODEL_SIGN_USED;
}

/* Each way through a recursion would otherwise have loops of its own. */
static void fold_recursion(const PyCodeObject *code) {
    size_t i = 0;
    while (i < builder.caller_count && builder.callers[i].code != code) i++;
    if (i < builder.caller_count) builder.context = builder.callers[i].context;
    if (i == builder.caller_count && i < MOST_CALLERS)
        builder.callers[builder.caller_count++] = (__typeof__(*builder.callers)){code, builder.context};
}

/* A frame that need not be kept still is if it has a loop that is followed. */
static void add_frame(python_frame *frame, bool must_keep) {
    PyCodeObject *code = cpython_frame_code(frame);
    int offset = cpython_frame_offset(frame, code);
    struct place place = place_of(code, offset);
    if (place.is_importer) return;
    /* A forked child still has its parent's frames, but their loops will never turn again. */
    if (place.begins_child)
        builder =
            (struct builder){.key = builder.key, .expressions = builder.expressions, .site.frame = builder.site.frame};
    see_torch(code, place.torch);
    struct stack before = builder.stack;
    bool called_once = place.user && !builder.has_gap && cpython_may_be_called_directly(frame);
    if (place.user) fold_recursion(code);
    if (place.user && !place.is_generated) add_call(code);
    builder.stack.in_main |= place.is_main || (place.user && builder.dispatches && (code->co_flags & CO_COROUTINE));
    builder.dispatches = place.user ? CALLS_NONE : MAX(builder.dispatches, (enum calls)place.dispatches);
    builder.stack.is_users |= place.user;
    add_loops(code, &place, called_once);
    add_token((struct token){code, place.in_handler ? -1 : offset, false, called_once});
    /* By line, since the offset that a caller shows changes when the interpreter specialises the call. */
    builder.context = hash_mix(builder.context, place.location);
    builder.has_gap = !must_keep && builder.stack.loop_count == before.loop_count;
    if (builder.has_gap) {
        builder.stack.token_count = before.token_count;
        return;
    }
    builder.site.frame = sites_add_frame(builder.site.frame, place.location);
    builder.expressions = hash_mix(builder.expressions, place.expression);
    builder.key =
        hash_mix(builder.key ^ identity_of(code), (uint64_t)offset << 8 | MIN(frames.count, FURTHEST_ITERATOR + 1));
}

uint64_t stack_builder_read(python_frame *top, uint32_t under, bool abridges) {
    const python_frame *own = NULL;
    frames.count = 0;
    for (python_frame *frame = top; frame; frame = cpython_caller(frame)) {
        PyCodeObject *code = cpython_frame_code(frame);
        if (code) vec_push(&frames, frame);
        if (code && abridges && !own && place_of(code, cpython_frame_offset(frame, code)).user) own = frame;
    }
    builder = (struct builder){.key = under, .expressions = under, .site = agent.timeline.sites.items[under]};
    while (frames.count) {
        python_frame *frame = vec_pop(&frames);
        add_frame(frame, !abridges || frame == own || !frames.count);
    }
    return builder.key;
}

void stack_builder_read_innermost(python_frame *top, size_t depth) {
    frames.count = 0;
    for (python_frame *frame = top; frame && frames.count < depth; frame = cpython_caller(frame)) {
        if (cpython_frame_code(frame)) vec_push(&frames, frame);
    }
    builder = (struct builder){.expressions = depth};
    while (frames.count) {
        python_frame *frame = vec_pop(&frames);
        PyCodeObject *code = cpython_frame_code(frame);
        uint32_t location = place_of(code, cpython_frame_offset(frame, code)).location;
        builder.site.frame = sites_add_frame(builder.site.frame, location);
        builder.expressions = hash_mix(builder.expressions, location);
    }
}

void stack_builder_finish(struct stack *out) {
    *out = builder.stack;
    out->doubts = FIRST_DOUBTS;
    out->tokens = keep_tokens(builder.tokens, out->token_count);
    /* Stacks that differ only in how far the interpreter has specialised them share their sites. */
    out->site = sites_add(builder.expressions, builder.site);
    out->pooled_site = sites_pooled_of(out->site);
}
