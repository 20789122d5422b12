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
        if (is_global && !mention->frame && mention->name == name && mention->kind == MENTION_READ) return false;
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
        if (mention->name == variable->name && mention->kind != MENTION_DELETE && mention->line >= first &&
            mention->line <= last)
            return mention;
    }
    return NULL;
}

/* Whether the frame has got past the line since that last use, which may have been in the turn before. */
static bool is_behind(const struct variable *variable, uint32_t last_use, uint32_t line) {
    uint32_t position = variable->position->line;
    const struct mention *loop = position <= last_use ? loop_around(variable, last_use, position, UINT32_MAX) : NULL;
    return line < position || (loop && spans(loop, line));
}

/* Whether it lies in a later loop than `line`, which the frame is still in. The end of that would be too late. */
static bool is_in_running_loop(const struct variable *variable, const struct mention *mention, uint32_t line) {
    const struct mention *loop = loop_around(variable, mention->line, variable->position->line, UINT32_MAX);
    return loop && !spans(loop, line);
}

/* The first read in these lines that could still get the old value, or NULL. */
static const struct mention *first_exposed_read(const struct variable *variable, const struct outline *outline,
                                                uint32_t first, uint32_t last) {
    const struct mention *write = NULL;
    bool has_twin = false;
    for (const struct mention *mention = variable->position; mention < variable->end; mention++) {
        if (mention->name != variable->name || mention->line < first || mention->line > last) continue;
        if (mention->kind == MENTION_READ &&
            (!write || outline_may_skip(outline, write->line, mention->line, has_twin)))
            return mention;
        if (mention->kind != MENTION_WRITE) continue;
        has_twin = write != NULL;
        write = mention;
    }
    return NULL;
}

/* Follows the code on from the last use, out through the loops around that, until the name is assigned again. */
static struct deletion find_last_line(const struct variable *variable, const struct outline *outline,
                                      uint32_t last_use) {
    struct deletion deletion = {.after = {last_use, last_use}};
    uint32_t line = last_use;
    for (uint32_t limit = UINT32_MAX; line < UINT32_MAX;) {
        const struct mention *loop = loop_around(variable, line, line, limit);
        uint32_t end = loop ? loop->last_line : UINT32_MAX;
        const struct mention *next = first_in(variable, line + 1, end);
        if (next && is_behind(variable, last_use, next->line) && line == deletion.after.last &&
            !(next->kind == MENTION_READ && is_in_running_loop(variable, next, line))) {
            line = next->line;
            deletion = (struct deletion){.after = {line, line}};
            limit = UINT32_MAX;
            continue;
        }
        const struct mention *read = first_exposed_read(variable, outline, line + 1, end);
        if (read) deletion.read_again = read->line;
        if (next || !loop) break;
        if (first_exposed_read(variable, outline, loop->line, line))
            deletion = (struct deletion){.after = {loop->line, loop->last_line}, .is_after_loop = true};
        line = loop->last_line;
        limit = loop->line;
    }
    return deletion;
}

/* Where the block in which it got its value begins or goes on. */
static uint32_t line_of_binding(const struct variable *variable, const struct outline *outline, uint32_t before) {
    uint32_t line = 0;
    for (const struct mention *mention = variable->position; mention < variable->end; mention++) {
        if (mention->name == variable->name && mention->kind == MENTION_WRITE && mention->line <= before)
            line = MAX(line, mention->line);
    }
    const struct mention *loop = loop_around(variable, line, before, UINT32_MAX);
    if (loop && loop->line == line) return outline_body(outline, line);
    return line ? line : variable->function.first;
}

/* A `del` in a branch would run only now and then, so it goes after the whole `if`, unless the peak is in there too. */
struct deletion variables_place_deletion(const struct variable *variable, const struct outline *outline,
                                         uint32_t last_use) {
    struct deletion deletion = find_last_line(variable, outline, last_use);
    uint32_t last = deletion.after.last;
    deletion.bound_at = line_of_binding(variable, outline, deletion.after.first);
    struct statement whole = outline_statement(outline, deletion.bound_at, last);
    struct statement least = outline_statement(outline, deletion.is_after_loop ? deletion.after.first : last_use, last);
    bool has_peak = variable->position->line > least.last && variable->position->line <= whole.last;
    struct statement statement = has_peak || deletion.is_after_loop ? least : whole;
    deletion.after = (struct statement){MIN(statement.first, deletion.after.first), statement.last};
    const struct mention *next = first_in(variable, deletion.after.last + 1, UINT32_MAX);
    for (const struct mention *mention = variable->end; mention-- > variable->position;) {
        if (mention->name == variable->name && mention->kind == MENTION_DELETE && mention->line > deletion.after.last &&
            (!next || next->kind == MENTION_READ || mention->line < next->line))
            deletion.deleted_again = mention->line;
    }
    return deletion;
}

const struct mention *variables_other_read(const struct analysis *analysis, name_id attribute,
                                           struct line_range lines) {
    name_id file = names_find(&analysis->graph->names, names_get(&analysis->timeline->names, lines.file));
    vec_each(const struct mention, mention, &analysis->graph->mentions) {
        bool is_within = mention->file == file && mention->line >= lines.first && mention->line <= lines.last;
        if (mention->kind == MENTION_ATTRIBUTE && mention->name == attribute && !is_within) return mention;
    }
    return NULL;
}
