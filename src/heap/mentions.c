/* Where the user's code names its variables, which tells whether one can be deleted. */
#include "heap/python_walk.h"

#include <sys/param.h>

enum { DEEPEST_NESTING = 16 };

struct reading {
    struct walk *walk;
    PyCodeObject *code;
    struct mention position;
    uint32_t line;          /* of the latest mention */
    struct map row_of_loop; /* by its start */
};

static uint32_t line_at(PyCodeObject *code, int offset) { return (uint32_t)MAX(PyCode_Addr2Line(code, offset), 0); }

static void extend_loops(struct reading *reading, int offset) {
    struct graph *graph = reading->walk->graph;
    struct code_range loops[DEEPEST_NESTING];
    size_t count = cpython_loops_at(reading->code, offset, loops, DEEPEST_NESTING, &(bool){false});
    for (const struct code_range *loop = loops; loop < loops + count; loop++) {
        uint32_t *row = map_slot(&reading->row_of_loop, (uint64_t)loop->start);
        if (!*row) {
            *row = (uint32_t)graph->mentions.count;
            vec_push(&graph->mentions,
                     (struct mention){reading->position.frame, .line = line_at(reading->code, loop->start),
                                      .kind = MENTION_LOOP});
        }
        graph->mentions.items[*row].last_line = MAX(graph->mentions.items[*row].last_line, reading->line);
    }
}

static void add_mention(void *context, PyObject *name, int offset, enum variable_access access) {
    struct reading *reading = context;
    if (access == ACCESS_ATTRIBUTE_READ) return;
    struct mention mention = {reading->position.frame, objects_name(reading->walk, name),
                              .line = line_at(reading->code, offset),
                              .kind = access == ACCESS_WRITE    ? MENTION_WRITE
                                      : access == ACCESS_DELETE ? MENTION_DELETE
                                                                : MENTION_READ};
    bool is_new_line = mention.line != reading->line;
    reading->line = mention.line;
    if (is_new_line) extend_loops(reading, offset);
    if (mention.line) vec_push(&reading->walk->graph->mentions, mention);
}

void mentions_add_frame(struct walk *walk, node_id frame, PyCodeObject *code, int offset) {
    if (!walk->heap->is_at_peak || offset < 0) return;
    struct reading reading = {walk, code,
                              .position = {frame, .file = objects_name(walk, code->co_filename),
                                           .line = line_at(code, offset), .kind = MENTION_POSITION}};
    vec_push(&walk->graph->mentions, reading.position);
    cpython_each_variable_access(code, add_mention, &reading);
}

static void add_shared(void *context, PyObject *name, int offset, enum variable_access access) {
    struct reading *reading = context;
    struct mention mention = {0, objects_name(reading->walk, name), reading->position.file,
                              line_at(reading->code, offset),
                              .kind = access == ACCESS_GLOBAL_READ ? MENTION_READ : MENTION_ATTRIBUTE};
    if (access == ACCESS_GLOBAL_READ || access == ACCESS_ATTRIBUTE_READ)
        vec_push(&reading->walk->graph->mentions, mention);
}

void mentions_add_shared(struct walk *walk, PyCodeObject *code) {
    if (!walk->heap->is_at_peak || (*map_slot(&walk->code_read, (uintptr_t)code))++) return;
    cpython_each_variable_access(code, add_shared,
                                 &(struct reading){walk, code, .position.file = objects_name(walk, code->co_filename)});
}
