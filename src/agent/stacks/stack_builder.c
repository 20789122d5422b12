#include "foreign/cpython/cpython.h"

#include "agent/stacks/stack_builder.h"

#include <sys/param.h>

#include "agent/core/identity.h"
#include "agent/core/safe_point.h"
#include "agent/ledger/sites.h"
#include "agent/steps/turns.h"
#include "base/hash.h"
#include "base/stamp.h"
#include "base/text.h"
#include "record/facts.h"

/* A library's loops matter only where the user has none around them, and then only the outermost. */
enum { MOST_LIBRARY_LOOPS = 2, DEEPEST_NESTING = 8, FURTHEST_ITERATOR = 3, MOST_TOKENS = 96, TOKEN_CHUNK = 1 << 20 };

/* What is worked out once for each instruction. */
struct place {
    uint32_t location;
    uint64_t expression;
    uint32_t loop_count;
    int loop_starts[DEEPEST_NESTING];
    uint8_t iterators;
    bool user;
    bool in_handler;
    bool is_importer;
    bool begins_child;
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
    return hash_mix(hash_pair((uintptr_t)code, (uintptr_t)code->co_name), (uint64_t)code->co_firstlineno);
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
    identity_see_function(file, function);
    struct code_range loops[DEEPEST_NESTING];
    place.loop_count = (uint32_t)cpython_loops_at(code, offset, loops, DEEPEST_NESTING, &place.in_handler);
    for (size_t i = 0; i < place.loop_count; i++) place.loop_starts[i] = loops[i].start;
    place.iterators = cpython_iterators_at(code, offset, loops, place.loop_count);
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

struct builder {
    struct stack *stack;
    struct token tokens[MOST_TOKENS];
    uint64_t context; /* the hash of the frames so far */
    size_t library_loops;
    bool in_user_loop;
    bool seen_user_code;
    bool in_module; /* a loop in a forward pass goes over layers, not steps */
};

/* Tokens before the first loop would never be compared, so they are left out. */
static void add_token(struct builder *builder, struct token token) {
    struct stack *stack = builder->stack;
    if (stack->loop_count && stack->token_count < MOST_TOKENS) builder->tokens[stack->token_count++] = token;
}

static bool add_loop(struct builder *builder, PyCodeObject *code, int start, bool user) {
    struct stack *stack = builder->stack;
    bool followed = user || (!builder->in_user_loop && builder->library_loops++ < MOST_LIBRARY_LOOPS);
    builder->in_user_loop |= user;
    if (!followed || builder->in_module || stack->loop_count == MOST_LOOPS_PER_STACK ||
        stack->token_count == MOST_TOKENS)
        return false;
    struct loop *outer = stack->loop_count ? stack->loops[stack->loop_count - 1].loop : stack->served_call;
    struct loop *loop =
        turns_loop(hash_mix(builder->context ^ identity_of(code), (uint64_t)start), location_of(code, start), outer);
    if (!loop) return false;
    stack->loops[stack->loop_count].loop = loop;
    stack->loops[stack->loop_count++].token = stack->token_count;
    return true;
}

/* Ray's main loop is in C++, so each call of a task or an actor's method stands for a turn. */
static void add_served_call(struct builder *builder, PyCodeObject *code) {
    builder->seen_user_code = true;
    if (!identity_is(ROLE_RAY) || builder->stack->loop_count) return;
    uint32_t location = location_of(code, -1);
    builder->stack->served_call = turns_loop(hash_mix(0, location), location, NULL);
}

void stack_builder_describe(python_frame *top, uint32_t under, struct stack *out) {
    frames.count = 0;
    for (python_frame *frame = top; frame; frame = cpython_caller(frame)) {
        if (cpython_frame_code(frame)) vec_push(&frames, frame);
    }
    struct builder builder = {.stack = out};
    uint32_t innermost = agent.timeline.sites.items[under].frame;
    uint64_t expressions = under;
    while (frames.count) {
        python_frame *frame = vec_pop(&frames);
        PyCodeObject *code = cpython_frame_code(frame);
        int offset = cpython_frame_offset(frame, code);
        struct place place = place_of(code, offset);
        if (place.is_importer) continue;
        /* A forked child still has its parent's frames, but their loops will never turn again. */
        if (place.begins_child) {
            *out = (struct stack){0};
            builder = (struct builder){.stack = out};
        }
        innermost = sites_add_frame(innermost, place.location);
        expressions = hash_mix(expressions, place.expression);
        if (place.torch.steps_optimizer && !out->optimizer_step) {
            out->optimizer_step = code;
            out->optimizer_caller = builder.context;
        }
        builder.in_module |= place.torch.calls_module;
        out->runs_backward = place.torch.in_autograd;
        out->under_engine |= out->calls_engine;
        out->calls_engine = place.torch.calls_engine;
        out->makes_optimizer |= place.torch.makes_optimizer;
        if (place.user && !builder.seen_user_code) add_served_call(&builder, code);
        bool called_once = place.user && cpython_may_be_called_directly(frame);
        for (size_t i = 0; i < place.loop_count; i++) {
            if (add_loop(&builder, code, place.loop_starts[i], place.user)) {
                bool near = i + 1 == place.loop_count && out->token_count + 2 <= MOST_TOKENS &&
                            place.loop_count < DEEPEST_NESTING && frames.count <= FURTHEST_ITERATOR;
                out->iterators = near ? place.iterators : 0;
                out->iterator_depth = (uint8_t)frames.count;
            }
            add_token(&builder, (struct token){code, place.loop_starts[i], true, called_once});
        }
        add_token(&builder, (struct token){code, place.in_handler ? -1 : offset, false, called_once});
        /* By line, since the offset that a caller shows changes when the interpreter specialises the call. */
        builder.context = hash_mix(builder.context, place.location);
    }
    out->tokens = keep_tokens(builder.tokens, out->token_count);
    /* Stacks that differ only in how far the interpreter has specialised them share their sites. */
    out->site = sites_add(expressions, innermost, SPACE_HOST);
    out->pooled_site = sites_pooled_of(out->site);
}
