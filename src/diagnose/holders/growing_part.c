#include "diagnose/holders/growing_part.h"

#include <sys/param.h>

/* Instances that keep growing count once they have this fraction of their position's steps. A few may only seem to,
 * since an object from one of Python's free lists has the date of its block's first use. */
enum { GROWING_SHARE = 4 };

struct search {
    const struct analysis *analysis;
    const struct positions *positions;
    id_vec path; /* from the example up to where its path starts */
};

/* One object on the path with its inner parts, as indices into the path. */
struct stop {
    size_t owner;
    size_t last_part;
};

static const struct edge *way_in(const struct search *search, node_id id) {
    return paths_way_in(&search->analysis->paths, search->analysis->graph, id);
}

static bool is_inner(const struct search *search, node_id id) {
    const struct edge *edge = way_in(search, id);
    return edge && analysis_is_inner_part(search->analysis->graph, edge);
}

static uint32_t position_at(const struct search *search, size_t index) {
    return search->positions->of_node.items[search->path.items[index]];
}

static void trace_path(struct search *search, node_id example) {
    vec_push(&search->path, example);
    for (const struct edge *edge = way_in(search, example); edge; edge = way_in(search, edge->from))
        vec_push(&search->path, edge->from);
}

static struct stop stop_at(const struct search *search, size_t owner) {
    struct stop stop = {owner, owner};
    while (stop.last_part && is_inner(search, search->path.items[stop.last_part - 1])) stop.last_part--;
    return stop;
}

/* The first at the holder's position, or with none, the example's owner. */
static struct stop first_stop(const struct search *search, uint32_t holder) {
    size_t owner = 0;
    while (is_inner(search, search->path.items[owner])) owner++;
    for (size_t i = owner; holder && i < search->path.count; i++) {
        if (position_at(search, i) == holder) owner = i;
    }
    return stop_at(search, owner);
}

static int span_of(step_set steps) { return steps_newest(steps) - steps_oldest(steps); }

static step_set steps_of(const struct search *search, uint32_t position) {
    return search->positions->list.items[position].oldest | search->positions->list.items[position].newest;
}

/* Instances that began in different steps make their holder look like what grows, though it may be they that do. */
static bool instances_keep_growing(const struct search *search, uint32_t position) {
    int whole_span = span_of(steps_of(search, position));
    size_t all = 0;
    size_t growing = 0;
    for (node_id id = 1; id < search->analysis->graph->nodes.count; id++) {
        if (search->positions->of_node.items[id] != position || is_inner(search, id)) continue;
        step_set held = search->positions->held.items[id];
        size_t steps = (size_t)steps_count(held);
        all += steps;
        if (steps >= STEPS_TO_RECUR && span_of(held) * 2 > whole_span) growing += steps;
    }
    return growing * GROWING_SHARE >= all;
}

/* Whether new ones still came in the later half of the steps. */
static bool instances_multiply(const struct search *search, uint32_t position) {
    const struct position *instances = &search->positions->list.items[position];
    step_set steps = steps_of(search, position);
    int middle = steps_oldest(steps) + span_of(steps) / 2;
    return instances->made && steps_newest(instances->made) > middle && steps_newest(instances->oldest) > middle;
}

/* Goes down to the object that grows by gaining items. Returns false if growth at two levels multiplies. */
static bool descend(const struct search *search, struct stop *innermost) {
    for (struct stop stop = *innermost; stop.last_part;) {
        uint32_t below = position_at(search, stop.last_part - 1);
        if (!instances_keep_growing(search, below)) break;
        /* A position that is no later than its holder's is a folded chain. */
        if (below <= position_at(search, stop.owner) || instances_multiply(search, below)) return false;
        stop = stop_at(search, stop.last_part - 1);
        const struct node *node = graph_node(search->analysis->graph, search->path.items[stop.owner]);
        if (node->role == ROLE_CONTAINER || node->bound) *innermost = stop;
    }
    return true;
}

/* The steps from which a container's items come. */
static step_set steps_of_items(const struct search *search, node_id id) {
    step_set oldest = 0;
    if (graph_node(search->analysis->graph, id)->role != ROLE_CONTAINER) return 0;
    graph_each_edge(edge, search->analysis->graph, id) {
        step_set held = search->positions->held.items[edge->to];
        if (held && way_in(search, edge->to) == edge) oldest |= (step_set)1 << steps_oldest(held);
    }
    return oldest;
}

/* Containers nested deep, as a model's layers are, fold into one position as a chain does. Their items tell which of
 * them gains. One that a step or two have filled is only an item of that. */
static struct stop find_gaining(const struct search *search, struct stop voted) {
    node_id owner = search->path.items[voted.owner];
    int own = steps_count(steps_of_items(search, owner));
    for (size_t i = 0; i < search->path.count; i++) {
        step_set all = search->positions->held.items[search->path.items[MAX(i, voted.owner)]];
        step_set steps = steps_of_items(search, search->path.items[i]);
        if (steps_count(steps) >= STEPS_TO_RECUR && span_of(steps) * 2 > span_of(all) &&
            (i < voted.owner ? steps_count(steps) > own : own > 0 && own < STEPS_TO_RECUR))
            return stop_at(search, i);
    }
    return voted;
}

void growing_part_find(const struct analysis *analysis, const struct causes *causes, struct cause *cause) {
    if (!kind_has_holder(cause->kind)) return;
    struct search search = {.analysis = analysis, .positions = &causes->positions};
    trace_path(&search, cause->example);
    bool is_voted = cause->recurs || cause->kind == KIND_GRAPH_CHAIN;
    struct stop stop = first_stop(&search, is_voted ? cause->holder : 0);
    cause->is_nested = cause->kind == KIND_GROWTH && !descend(&search, &stop);
    struct stop gaining = cause->kind == KIND_GROWTH && is_voted ? find_gaining(&search, stop) : stop;
    cause->is_nested |=
        gaining.owner > stop.owner && !graph_node(analysis->graph, search.path.items[stop.owner])->bound;
    if (cause->is_nested) stop = gaining;
    cause->grows = is_voted ? search.path.items[stop.owner] : cause->example;
    /* With too few steps for a vote, it is the first container that several steps added to, or else the block itself.
     */
    for (size_t i = 0; !is_voted && i < search.path.count; i++) {
        if (steps_count(steps_of_items(&search, search.path.items[i])) > 1) cause->grows = search.path.items[i];
    }
    vec_free(&search.path);
}
