#include "diagnose/explain/describe.h"

#include <string.h>

#include "diagnose/explain/cpp_names.h"
#include "record/facts.h"

enum { LONGEST_NAME = 200, SMALL_VIEW_SHARE = 2 };

struct source_line describe_location(struct diagnosis *diagnosis, const struct timeline *timeline,
                                     const struct location *location) {
    /* Python writes the methods of a dataclass itself. */
    bool is_generated = text_equal(names_get(&timeline->names, location->file), "<string>") &&
                        text_starts_with(names_get(&timeline->names, location->function), "__");
    struct source_line line = {.file = names_add(&diagnosis->names, names_get(&timeline->names, location->file)),
                               .line = location->line,
                               .user = location->user && !is_generated,
                               .stamp = location->stamp};
    line.function = names_add(&diagnosis->names, names_get(&timeline->names, location->function));
    return line;
}

static uint32_t frame_of_site(const struct timeline *timeline, uint32_t site) {
    return site < timeline->sites.count ? timeline->sites.items[site].frame : 0;
}

size_t describe_stack(struct diagnosis *diagnosis, const struct timeline *timeline, uint32_t site,
                      struct source_line *out) {
    size_t count = 0;
    for (uint32_t frame = frame_of_site(timeline, site); frame && count < MOST_LINES;
         frame = timeline->frames.items[frame].caller)
        out[count++] =
            describe_location(diagnosis, timeline, &timeline->locations.items[timeline->frames.items[frame].location]);
    return count;
}

void describe_site(struct diagnosis *diagnosis, const struct timeline *timeline, uint32_t site, struct finding *out) {
    out->space = timeline_space(timeline, site);
    if (site < timeline->sites.count) out->site_key = timeline_site_key(timeline, site);
    out->line_count = describe_stack(diagnosis, timeline, site, out->allocated_at);
}

struct step describe_step(struct diagnosis *diagnosis, const struct timeline *timeline, const struct stretch *stretch) {
    const struct clock *clock = &timeline->clocks.items[stretch->clock];
    return (struct step){clock->kind,
                         stretch->turns,
                         describe_location(diagnosis, timeline, &timeline->locations.items[clock->location]),
                         clock->calls,
                         timeline_fact(timeline, FACT_NO_PYTHON)[0] != '\0',
                         diagnosis->step.calls};
}

/* These only pass calls on to C++, so the line that made an object is their caller's. */
static bool is_doorway(const char *file) {
    static const char *const doorways[] = {"/torch/autograd/", "/torch/_tensor.py", "/torch/tensor.py",
                                           "/torch/_ops.py",   "/torch/nn/",        "/torch/overrides.py"};
    for (size_t i = 0; i < COUNT_OF(doorways); i++) {
        if (strstr(file, doorways[i])) return true;
    }
    return false;
}

static struct source_line maker_of(struct diagnosis *diagnosis, const struct timeline *timeline, uint32_t site) {
    for (uint32_t frame = frame_of_site(timeline, site), depth = 0; frame && depth < MOST_LINES;
         frame = timeline->frames.items[frame].caller, depth++) {
        uint32_t location = timeline->frames.items[frame].location;
        const struct location *place = &timeline->locations.items[location];
        if (place->offset ? place->user : !is_doorway(names_get(&timeline->names, place->file)))
            return describe_location(diagnosis, timeline, &timeline->locations.items[location]);
    }
    return (struct source_line){0};
}

static void name_type(const struct graph *graph, const struct node *node, char *out) {
    char full[LONGEST_NAME];
    if (!(node->flags & NODE_MANGLED)) {
        text_format(out, LONGEST_NAME, "%s", node->type ? graph_name(graph, node->type) : "native block");
        return;
    }
    cpp_name(graph_name(graph, node->type), full, sizeof(full));
    const char *name = node->role == ROLE_NATIVE ? full : cpp_unqualified(full);
    text_format(out, LONGEST_NAME, "%s", text_equal(name, "TensorImpl") ? "Tensor" : name);
}

static void name_root(const struct graph *graph, const struct node *node, char *out) {
    char detail[LONGEST_NAME];
    TEXT_SET(detail, "%s", graph_name(graph, node->detail));
    if ((node->flags & NODE_MANGLED) && text_starts_with(detail, "_Z"))
        cpp_name(graph_name(graph, node->detail), detail, sizeof(detail));
    const char *type = graph_name(graph, node->type);
    text_format(out, LONGEST_NAME, "%s%s%s", text_equal(type, "frame") ? "running function" : type,
                detail[0] ? " " : "", detail);
}

static void add_backing(const struct node *block, text *object) {
    if (block->flags & (NODE_SHARED | NODE_FILE))
        text_add(object, block->flags & NODE_SHARED ? " in shared memory" : " mapped from a file");
}

static uint32_t add_tensor_facts(const struct graph *graph, node_id id, text *object) {
    node_id native = analysis_half_of(graph, id, false);
    const struct node *tensor = graph_node(graph, native);
    if (tensor->detail) text_add(object, " %s", graph_name(graph, tensor->detail));
    node_id storage = analysis_part_of(graph, native, ROLE_STORAGE);
    node_id buffer = storage ? analysis_part_of(graph, storage, ROLE_BUFFER) : 0;
    if (!buffer) return IS_TENSOR;
    uint64_t size = graph_node(graph, buffer)->size;
    bool small_view = tensor->length && (uint64_t)tensor->length * SMALL_VIEW_SHARE <= size && size > SMALLEST_BUFFER;
    text_add(object, ", %s%s", small_view ? "a view of " : "", text_size((double)size).text);
    add_backing(graph_node(graph, buffer), object);
    return IS_TENSOR | (small_view ? IS_SMALL_VIEW : 0) | (size <= sizeof(double) ? IS_SCALAR : 0);
}

static void add_length(const struct node *node, struct item_rate growth, text *object) {
    text_add(object, " (%u item%s", node->length, node->length == 1 ? "" : "s");
    if (growth.items > 0) text_add(object, ", +%.*f per %s", growth.items < 0.9 ? 2 : 0, growth.items, growth.unit);
    text_add(object, ")");
}

static uint32_t add_facts(const struct graph *graph, node_id id, struct item_rate growth, text *object) {
    const struct node *node = graph_node(graph, id);
    node_id buffer = analysis_part_of(graph, id, ROLE_BUFFER);
    switch (node->role) {
    case ROLE_TENSOR: return add_tensor_facts(graph, id, object);
    case ROLE_CONTAINER: add_length(node, growth, object); return IS_CONTAINER;
    case ROLE_AUTOGRAD:
        return text_ends_with(graph_name(graph, graph_node(graph, analysis_half_of(graph, id, false))->type), "PyNodeE")
                   ? IS_AUTOGRAD | IS_CONTEXT
                   : IS_AUTOGRAD;
    case ROLE_FUNCTION: return IS_FUNCTION;
    case ROLE_CLASS: return IS_CLASS;
    case ROLE_BLOCK:
    case ROLE_BUFFER:
        text_add(object, ", %s", text_size((double)node->size).text);
        add_backing(node, object);
        return node->type ? 0 : IS_BLOCK;
    default:
        if (buffer && node->role == ROLE_OBJECT)
            text_add(object, " %s, %s", graph_name(graph, node->detail),
                     text_size((double)graph_node(graph, buffer)->size).text);
        return 0;
    }
}

static void name_node(const struct graph *graph, node_id id, char *out) {
    const struct node *node = graph_node(graph, analysis_half_of(graph, id, true));
    const char *detail = graph_name(graph, node->detail);
    if (node->role == ROLE_ROOT) {
        name_root(graph, node, out);
    } else if (node->role == ROLE_CLASS) {
        text_format(out, LONGEST_NAME, "class %s", detail);
    } else {
        name_type(graph, node, out);
        /* A shape is no part of a name. */
        if (detail[0] && detail[0] != '(' && node->role != ROLE_TENSOR) text_append(out, LONGEST_NAME, " %s", detail);
    }
}

struct hop describe_node(struct diagnosis *diagnosis, const struct analysis *analysis, node_id id,
                         struct item_rate growth) {
    const struct graph *graph = analysis->graph;
    const struct node *node = graph_node(graph, analysis_half_of(graph, id, true));
    char name[LONGEST_NAME];
    name_node(graph, id, name);
    text object = {0};
    text_add(&object, "%s", name);
    struct hop hop = {.traits = add_facts(graph, id, growth, &object), .name = names_add(&diagnosis->names, name)};
    hop.object = names_add(&diagnosis->names, text_get(&object));
    vec_free(&object);
    if (node->flags & NODE_ROOT) hop.traits |= IS_ROOT;
    if (node->flags & NODE_USER) hop.traits |= IS_USERS;
    if (node->flags & NODE_FROZEN) hop.traits |= IS_FROZEN;
    if (node->flags & NODE_OPAQUE) hop.traits |= IS_OPAQUE;
    if (node->role == ROLE_ROOT ? (node->flags & NODE_MANGLED) : !(node->flags & NODE_PYTHON)) hop.traits |= IS_NATIVE;
    /* Python reuses dead lists, tuples and dictionaries, so where one was first made says nothing. */
    const struct node *made = graph_node(graph, analysis_half_of(graph, id, false));
    if (node->role != ROLE_CONTAINER) hop.made_at = maker_of(diagnosis, analysis->timeline, made->site);
    return hop;
}

static name_id describe_native_frame(struct diagnosis *diagnosis, const struct graph *graph,
                                     const struct native_frame *frame) {
    const char *library = frame->library ? graph_name(graph, frame->library) : "?";
    if (!frame->symbol) return diagnosis_format(diagnosis, "%s+0x%lx", library, frame->offset);
    char name[LONGEST_NAME];
    TEXT_SET(name, "%s", graph_name(graph, frame->symbol));
    if (text_starts_with(name, "_Z")) cpp_name(graph_name(graph, frame->symbol), name, sizeof(name));
    return diagnosis_format(diagnosis, "%s in %s", name, library);
}

static bool begins_stack_of(const struct native_frame *frame, const struct node *node) {
    return frame->depth == 0 && frame->site == node->site && frame->size == node->size;
}

/* From the interpreter's loop outwards, the Python stack says the same in the user's words. */
static void add_native_frames(struct diagnosis *diagnosis, const struct graph *graph, const struct native_frame *first,
                              struct finding *out) {
    const struct native_frame *end = graph->native_frames.items + graph->native_frames.count;
    for (const struct native_frame *frame = first; frame < end && (frame == first || frame->depth); frame++) {
        if (out->native_line_count == MOST_NATIVE_LINES ||
            (out->native_line_count && strstr(graph_name(graph, frame->symbol), "PyEval_EvalFrame")))
            return;
        if (!text_starts_with(graph_name(graph, frame->library), "libstanch"))
            out->native_stack[out->native_line_count++] = describe_native_frame(diagnosis, graph, frame);
    }
}

size_t describe_native_stack(struct diagnosis *diagnosis, const struct graph *graph, node_id id, struct finding *out) {
    const struct node *node = graph_node(graph, id);
    const struct native_frame *best = NULL;
    vec_each(const struct native_frame, frame, &graph->native_frames) {
        if (begins_stack_of(frame, node) && (!best || frame->survivors > best->survivors)) best = frame;
    }
    if (!best) return 0;
    add_native_frames(diagnosis, graph, best, out);
    size_t stacks = 0;
    vec_each(const struct native_frame, frame, &graph->native_frames)
        stacks += begins_stack_of(frame, node) && frame->survivors * 2 >= best->survivors;
    return stacks;
}

/* These only pass a request for memory on. */
static bool is_runtime(const char *library) {
    return !library[0] || text_starts_with(library, "libstanch") || text_starts_with(library, "libc.so") ||
           text_starts_with(library, "libstdc++") || strstr(library, "malloc");
}

/* The stack with most survivors speaks for the site, and one for blocks of this very size before all others. */
static const char *library_of(const struct graph *graph, const struct node *node) {
    const struct native_frame *best = NULL;
    uint64_t best_score = 0;
    bool is_named = false;
    vec_each(const struct native_frame, frame, &graph->native_frames) {
        is_named &= frame->depth > 0;
        if (is_named || frame->site != node->site || is_runtime(graph_name(graph, frame->library))) continue;
        is_named = true;
        uint64_t score = ((uint64_t)(frame->size == node->size) << 62) + frame->survivors * frame->size + 1;
        if (score > best_score) best = frame, best_score = score;
    }
    return best ? graph_name(graph, best->library) : "";
}

void describe_block(struct diagnosis *diagnosis, const struct graph *graph, node_id id, const struct hop *before,
                    size_t count, struct hop *out) {
    name_id owner = 0;
    for (size_t i = 0; i < count; i++) {
        if (before[i].name && !(before[i].traits & IS_BLOCK) && (!owner || !(before[i].traits & IS_NATIVE)))
            owner = before[i].name;
    }
    const char *library = library_of(graph, graph_node(graph, id));
    /* The rest of "tokenizers.cpython-311-x86_64-linux-gnu.so" says nothing. */
    int length = (int)strcspn(library, strstr(library, ".so") ? "." : "");
    const char *facts = diagnosis_text(diagnosis, out->object) + strlen(diagnosis_text(diagnosis, out->name));
    out->object =
        diagnosis_format(diagnosis, "%s%s%s%s%.*s%s", diagnosis_text(diagnosis, out->name), owner ? " of " : "",
                         diagnosis_text(diagnosis, owner), library[0] ? " from " : "", length, library, facts);
}
