#include "diagnose/peaks/variables.h"

#include <sys/param.h>

#include "base/text.h"

/* Takes in the mentions of the frame whose position it has. Returns whether its name is among them. */
static bool read_function(const struct analysis *analysis, struct variable *variable) {
    const struct graph *graph = analysis->graph;
    const struct mention *position = variable->position;
    const struct names *names = &analysis->timeline->names;
    struct line_range lines = {names_find(names, graph_name(graph, position->file)),
                               names_find(names, graph_name(graph, graph_node(graph, position->frame)->detail)),
                               position->line, position->line};
    bool is_mentioned = false;
    for (variable->end = position + 1;
         variable->end <= vec_last(&graph->mentions) && variable->end->frame == position->frame; variable->end++) {
        lines.first = MIN(lines.first, variable->end->line);
        lines.last = MAX(lines.last, variable->end->line);
        is_mentioned |= variable->end->name == variable->name;
    }
    variable->function = lines;
    return is_mentioned;
}

bool variables_find(const struct analysis *analysis, node_id root, name_id name, struct variable *out) {
    const struct graph *graph = analysis->graph;
    bool is_module = graph_node(graph, root)->role == ROLE_MODULE;
    bool is_global = is_module || text_equal(graph_name(graph, graph_node(graph, root)->detail), "<module>");
    if (!(graph_node(graph, root)->flags & NODE_USER)) return false;
    vec_each(const struct mention, mention, &graph->mentions) {
        if (is_global && !mention->frame && mention->name == name) return false;
    }
    vec_each(const struct mention, mention, &graph->mentions) {
        if (mention->kind != MENTION_POSITION) continue;
        bool runs_module = text_equal(graph_name(graph, graph_node(graph, mention->frame)->detail), "<module>");
        *out = (struct variable){.name = name, .position = mention};
        if ((is_module ? runs_module : mention->frame == root) && read_function(analysis, out)) return true;
    }
    return false;
}

static bool spans(const struct mention *loop, uint32_t line) { return loop->line <= line && line <= loop->last_line; }

/* The innermost that has both lines, and begins before `limit`. */
static const struct mention *loop_around(const struct variable *variable, uint32_t line, uint32_t other,
                                         uint32_t limit) {
    const struct mention *innermost = NULL;
    for (const struct mention *loop = variable->position; loop < variable->end; loop++) {
        if (loop->kind == MENTION_LOOP && loop->line < limit && spans(loop, line) && spans(loop, other))
            innermost = loop;
    }
    return innermost;
}

static const struct mention *first_in(const struct variable *variable, uint32_t first, uint32_t last) {
    for (const struct mention *mention = variable->position; mention < variable->end; mention++) {
        if (mention->name == variable->name && mention->line >= first && mention->line <= last) return mention;
    }
    return NULL;
}

/* Whether the frame has got past the line since that last use, which may have been in the turn before. */
static bool is_behind(const struct variable *variable, uint32_t last_use, uint32_t line) {
    uint32_t position = variable->position->line;
    const struct mention *loop = position <= last_use ? loop_around(variable, last_use, position, UINT32_MAX) : NULL;
    return line < position || (loop && spans(loop, line));
}

/* It follows the code on from the last use, out through the loops around that, until the name is assigned again. */
struct deletion variables_place_deletion(const struct variable *variable, uint32_t last_use) {
    struct deletion deletion = {.after = last_use};
    uint32_t line = last_use;
    for (uint32_t limit = UINT32_MAX;;) {
        const struct mention *loop = loop_around(variable, line, line, limit);
        const struct mention *next =
            line < UINT32_MAX ? first_in(variable, line + 1, loop ? loop->last_line : UINT32_MAX) : NULL;
        if (next && is_behind(variable, last_use, next->line) && line == deletion.after) {
            deletion = (struct deletion){.after = line = next->line};
            limit = UINT32_MAX;
            continue;
        }
        if (next && next->kind == MENTION_READ) deletion.read_again = next->line;
        if (next || !loop) return deletion;
        const struct mention *in_next_turn = first_in(variable, loop->line, line);
        if (in_next_turn && in_next_turn->kind == MENTION_READ)
            deletion = (struct deletion){loop->last_line, loop->line, 0};
        line = loop->last_line;
        limit = loop->line;
    }
}
