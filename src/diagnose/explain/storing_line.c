/* A container makes room for more on the line that adds to it, and a tensor that is replaced is made on the line that
 * assigns it. A table from before the rise is the one that its container was made with. */
#include "diagnose/explain/storing_line.h"

#include "diagnose/explain/describe.h"

/* An instance has a dictionary, and that a table. */
enum { DEEPEST_TABLE = 2 };

static bool has_line(const struct timeline *timeline, const struct node *node) {
    return node->site < timeline->sites.count && timeline->sites.items[node->site].frame;
}

static const struct node *newer_of(const struct timeline *timeline, const struct node *best, const struct node *node) {
    if (!node || !has_line(timeline, node)) return best;
    return !best || node->born > best->born || (node->born == best->born && node->size > best->size) ? node : best;
}

/* NOLINTNEXTLINE(misc-no-recursion): it is no deeper than DEEPEST_TABLE */
static const struct node *newest_table(const struct analysis *analysis, node_id owner, int depth) {
    const struct node *best = NULL;
    graph_each_edge(edge, analysis->graph, owner) {
        const struct node *part = graph_node(analysis->graph, edge->to);
        if (!analysis_is_inner_part(analysis->graph, edge) || !counts_hold(&analysis->counts, analysis->graph, edge))
            continue;
        bool has_own = (part->flags & NODE_PYTHON) || (edge->flags & EDGE_WRAPPER);
        if (has_own) part = depth > 1 ? newest_table(analysis, edge->to, depth - 1) : NULL;
        best = newer_of(analysis->timeline, best, part);
    }
    return best;
}

void storing_line_describe(struct diagnosis *diagnosis, const struct analysis *analysis,
                           const struct suspects *suspects, const struct cause *cause, struct finding *out) {
    if (!cause->grows) return;
    bool is_replaced = cause->grows == cause->example || graph_node(analysis->graph, cause->grows)->role == ROLE_TENSOR;
    const struct node *made = is_replaced
                                  ? graph_node(analysis->graph, analysis_half_of(analysis->graph, cause->grows, false))
                                  : newest_table(analysis, cause->grows, DEEPEST_TABLE);
    if (made && made->born > suspects->list.items[cause->suspect].first_sample)
        out->stored_count = describe_stack(diagnosis, analysis->timeline, made->site, out->stored_at);
}
