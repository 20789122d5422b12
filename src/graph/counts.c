#include "graph/counts.h"

struct tally {
    uint32_t owning;
    uint32_t guessed;
    uint32_t last_resorts;
    uint32_t weak;
    uint32_t sources; /* nodes that the guesses come from */
    node_id last_source;
    bool pointed_at; /* some guess points to its start */
};

struct doubt {
    uint32_t edge;
    uint32_t tally; /* of its target */
};

/* An object that only weak pointers keep has released its resources but can still own others. */
static bool only_weakly_held(const struct node *node) { return (node->flags & NODE_COUNTED) && node->count == 0; }

/* A pointer far inside a block owns it only if it has no count, and nothing points to its start. */
static bool may_own(const struct edge *edge, const struct node *target, const struct tally *tally) {
    return !(edge->flags & EDGE_INTERIOR) || !((target->flags & NODE_COUNTED) || tally->pointed_at);
}

static bool is_last_resort(const struct node *source, const struct node *target) {
    return (source->flags & NODE_LAST_RESORT) && target->count;
}

static void count_edge(struct tally *tally, const struct edge *edge, const struct node *source,
                       const struct node *target) {
    if (edge->strength == EDGE_WEAK) tally->weak++;
    if (edge->strength != EDGE_GUESSED || !may_own(edge, target, tally)) return;
    if (is_last_resort(source, target)) {
        tally->last_resorts++;
        return;
    }
    tally->guessed++;
    tally->sources += tally->last_source != edge->from;
    tally->last_source = edge->from;
}

static enum hold judge_guess(const struct node *source, const struct node *target, const struct tally *tally) {
    if (is_last_resort(source, target)) {
        uint32_t others = tally->owning + tally->guessed;
        if (others >= target->count) return HOLD_NONE;
        return tally->last_resorts <= target->count - others ? HOLD_CERTAIN : HOLD_UNCERTAIN;
    }
    if (!(target->flags & NODE_COUNTED)) {
        if (tally->owning) return HOLD_NONE;
        return tally->sources == 1 ? HOLD_CERTAIN : HOLD_UNCERTAIN;
    }
    uint32_t room = only_weakly_held(target) ? target->weak : target->count;
    uint32_t known = only_weakly_held(target) ? tally->weak : tally->owning;
    if (known >= room) return HOLD_NONE;
    return tally->guessed <= room - known ? HOLD_CERTAIN : HOLD_UNCERTAIN;
}

static enum hold judge_edge(const struct edge *edge, const struct node *source, const struct node *target,
                            const struct tally *tally) {
    if (edge->strength == EDGE_WEAK) return only_weakly_held(target) ? HOLD_CERTAIN : HOLD_NONE;
    return may_own(edge, target, tally) ? judge_guess(source, target, tally) : HOLD_NONE;
}

/* A scanned weak pointer looks like a strong one, so the guesses must cover both counts before they explain either. */
static uint32_t missing_references(const struct node *node, const struct tally *tally) {
    if (!(node->flags & NODE_COUNTED)) return 0;
    if (node->count > 0 && tally->owning >= node->count) return 0;
    uint64_t expected = (uint64_t)node->count + (node->weak > tally->weak ? node->weak - tally->weak : 0);
    uint64_t found = (uint64_t)tally->owning + tally->guessed + tally->last_resorts;
    return expected > found ? (uint32_t)(expected - found) : 0;
}

/* Only a guessed or a weak edge depends on what else leads to its target. */
static bool is_in_doubt(const struct edge *edge) {
    return edge->strength == EDGE_GUESSED || edge->strength == EDGE_WEAK;
}

void counts_judge(const struct graph *graph, struct counts *out) {
    *out = (struct counts){0};
    vec_resize(&out->holds, graph->edges.count);
    vec_resize(&out->missing, graph->nodes.count);
    uint32_t *owning = out->missing.items; /* until the last pass */
    VEC(struct tally) tallies = {0};       /* the first is that of every node with no edge in doubt */
    VEC(struct doubt) doubts = {0};
    id_vec tally_of_node = {0};
    vec_resize(&tallies, 1);
    vec_resize(&tally_of_node, graph->nodes.count);
    for (uint32_t i = 0; i < graph->edges.count; i++) {
        const struct edge *edge = &graph->edges.items[i];
        if (edge->strength == EDGE_OWNING) owning[edge->to]++;
        if (edge->strength == EDGE_OWNING || edge->strength == EDGE_PRESERVING) out->holds.items[i] = HOLD_CERTAIN;
        if (!is_in_doubt(edge)) continue;
        uint32_t *tally = &tally_of_node.items[edge->to];
        if (!*tally) {
            *tally = (uint32_t)tallies.count;
            vec_push(&tallies, (struct tally){0});
        }
        tallies.items[*tally].pointed_at |= edge->strength == EDGE_GUESSED && !(edge->flags & EDGE_INTERIOR);
        vec_push(&doubts, (struct doubt){i, *tally});
    }
    vec_each(const struct doubt, doubt, &doubts) {
        const struct edge *edge = &graph->edges.items[doubt->edge];
        tallies.items[doubt->tally].owning = owning[edge->to];
        count_edge(&tallies.items[doubt->tally], edge, graph_node(graph, edge->from), graph_node(graph, edge->to));
    }
    vec_each(const struct doubt, doubt, &doubts) {
        const struct edge *edge = &graph->edges.items[doubt->edge];
        out->holds.items[doubt->edge] = (uint8_t)judge_edge(edge, graph_node(graph, edge->from),
                                                            graph_node(graph, edge->to), &tallies.items[doubt->tally]);
    }
    for (node_id id = 0; id < graph->nodes.count; id++) {
        struct tally tally = tallies.items[tally_of_node.items[id]];
        tally.owning = owning[id];
        out->missing.items[id] = missing_references(graph_node(graph, id), &tally);
    }
    vec_free(&tallies);
    vec_free(&doubts);
    vec_free(&tally_of_node);
}

void counts_free(struct counts *counts) {
    vec_free(&counts->holds);
    vec_free(&counts->missing);
}
