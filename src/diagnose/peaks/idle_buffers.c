#include "diagnose/peaks/idle_buffers.h"

#include "diagnose/finding.h"

static bool is_tensor_part(const struct node *node) {
    return node->role == ROLE_TENSOR || node->role == ROLE_STORAGE || node->role == ROLE_BUFFER;
}

static void mark_from_above(struct idle_buffers *idle) {
    const struct graph *graph = idle->analysis->graph;
    name_id grad = names_find(&graph->names, "grad");
    vec_each(const node_id, id, &idle->analysis->paths.order) {
        const struct edge *edge = paths_way_in(&idle->analysis->paths, graph, *id);
        if (!edge) continue;
        uint8_t marks = idle->marks.items[edge->from] & (MARK_IN_GRADIENT | MARK_IN_HISTORY);
        if (graph_node(graph, *id)->role == ROLE_AUTOGRAD) marks |= MARK_IN_HISTORY;
        if (grad && edge->label == grad && !(graph_node(graph, edge->from)->flags & NODE_PYTHON))
            marks |= MARK_IN_GRADIENT;
        idle->marks.items[*id] = marks;
    }
}

/* Only a Python reference to a tensor, and those that PyTorch's own tensors and autograd have, lead to nothing but
 * operators. A C stack has what the running operator was given. */
static bool bypasses_operators(const struct idle_buffers *idle, const struct edge *edge) {
    const struct graph *graph = idle->analysis->graph;
    const struct node *from = graph_node(graph, edge->from);
    const struct node *to = graph_node(graph, edge->to);
    if (!is_tensor_part(to) || (edge->flags & EDGE_WRAPPER) || (from->flags & NODE_DOUBTFUL) ||
        counts_hold(&idle->analysis->counts, graph, edge) != HOLD_CERTAIN)
        return false;
    if (to->role == ROLE_BUFFER) return from->role != ROLE_STORAGE || edge->strength != EDGE_OWNING;
    if (to->role == ROLE_STORAGE) return from->role != ROLE_TENSOR || (to->flags & NODE_PYTHON);
    if (from->flags & NODE_PYTHON)
        return (from->flags & NODE_OPAQUE) || text_ends_with(graph_name(graph, from->type), "ndarray");
    bool is_frame = from->role == ROLE_ROOT && text_equal(graph_name(graph, from->type), "frame");
    return !is_frame && from->role != ROLE_AUTOGRAD && from->role != ROLE_PLUMBING &&
           !(idle->marks.items[edge->from] & MARK_IN_HISTORY);
}

static void mark_unseen(struct idle_buffers *idle) {
    const struct graph *graph = idle->analysis->graph;
    id_vec stack = {0};
    vec_each(const struct edge, edge, &graph->edges) {
        if (bypasses_operators(idle, edge)) vec_push(&stack, edge->to);
    }
    while (stack.count) {
        node_id id = vec_pop(&stack);
        if (idle->marks.items[id] & MARK_UNSEEN) continue;
        idle->marks.items[id] |= MARK_UNSEEN;
        graph_each_edge(edge, graph, id) {
            if (is_tensor_part(graph_node(graph, edge->to))) vec_push(&stack, edge->to);
        }
    }
    vec_free(&stack);
}

/* What backward frees was saved for it, whether or not it was read. */
static uint8_t judge(const struct idle_buffers *idle, node_id id, enum share share) {
    const struct node *node = graph_node(idle->analysis->graph, id);
    const struct lifetime *life = idle_buffers_life(idle, id);
    uint8_t own = idle->marks.items[id];
    uint8_t marks = share == SHARE_PARAMETERS ? MARK_HAS_WEIGHTS : 0;
    if (!life) return marks | (node->size >= SMALLEST_TRACED || marks ? MARK_HAS_NEEDED : 0);
    bool is_activation = share == SHARE_ACTIVATIONS && (own & MARK_IN_HISTORY);
    if (is_activation && (life->flags & (BORN_IN_BACKWARD | USED_IN_BACKWARD | FREED_IN_BACKWARD)))
        marks |= MARK_RUNS_BACKWARD;
    const struct edge *edge = paths_way_in(&idle->analysis->paths, idle->analysis->graph, id);
    bool is_idle = life->used < idle->trace->moment && !(life->flags & (FREED_IN_BACKWARD | ADDRESS_TAKEN)) &&
                   !(own & MARK_UNSEEN) && edge && edge->strength == EDGE_OWNING &&
                   idle->analysis->fates.of_node.items[id] == FATE_ALIVE;
    bool is_for_backward = share == SHARE_ACTIVATIONS && (life->flags & USED_IN_BACKWARD) && !(own & MARK_UNSEEN);
    return marks | (is_idle ? MARK_IDLE : is_for_backward ? MARK_SAVED : MARK_HAS_NEEDED);
}

static void spread_marks(struct idle_buffers *idle) {
    const struct paths *paths = &idle->analysis->paths;
    uint8_t *marks = idle->marks.items;
    for (size_t i = paths->order.count; i-- > 0;) {
        node_id id = paths->order.items[i];
        const struct edge *edge = paths_way_in(paths, idle->analysis->graph, id);
        if (edge && (marks[edge->from] & MARK_IN_HISTORY)) marks[edge->from] |= marks[id] & MARK_RUNS_BACKWARD;
        if (edge && !(marks[id] & MARK_IN_HISTORY))
            marks[edge->from] |= marks[id] & (MARK_HAS_NEEDED | MARK_HAS_WEIGHTS);
    }
    vec_each(const node_id, id, &paths->order) {
        const struct edge *edge = paths_way_in(paths, idle->analysis->graph, *id);
        if (edge) marks[*id] |= marks[edge->from] & MARK_RUNS_BACKWARD;
    }
}

void idle_buffers_find(const struct trace *trace, const struct analysis *analysis, const byte_vec *shares,
                       struct idle_buffers *out) {
    const struct graph *graph = analysis->graph;
    *out = (struct idle_buffers){.trace = trace, .analysis = analysis};
    vec_resize(&out->marks, graph->nodes.count);
    vec_each(const struct traced_block, block, &graph->traced)
        *map_slot(&out->birth_of_node, block->node) = block->born;
    mark_from_above(out);
    mark_unseen(out);
    for (node_id id = 1; id < graph->nodes.count; id++) {
        if (graph_node(graph, id)->role != ROLE_BUFFER) continue;
        if (shares->items[id] < SHARE_ACTIVATIONS) out->marks.items[id] &= (uint8_t)~MARK_IN_HISTORY;
        out->marks.items[id] |= judge(out, id, (enum share)shares->items[id]);
        if ((out->marks.items[id] & MARK_IDLE) && trace_is_here(trace, idle_buffers_life(out, id)))
            vec_push(&out->list, id);
        if ((out->marks.items[id] & MARK_SAVED) && trace_is_here(trace, idle_buffers_life(out, id)))
            vec_push(&out->saved, id);
    }
    spread_marks(out);
}

void idle_buffers_free(struct idle_buffers *idle) {
    vec_free(&idle->marks);
    map_free(&idle->birth_of_node);
    vec_free(&idle->list);
    vec_free(&idle->saved);
}
