#include "diagnose/holders/bounds.h"

/* Instances that keep growing count once they have this fraction of their position's steps. A few may only seem to,
 * since an object from one of Python's free lists has the date of its block's first use. */
enum { GROWING_SHARE = 4 };

static const char *const names[BOUND_KINDS] = {
    [BOUND_MAXLEN] = "maxlen", [BOUND_MAXSIZE] = "maxsize", [BOUND_FLIGHT_RECORDER] = "TORCH_FR_BUFFER_SIZE"};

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

/* The holder of a cause that does not recur only says where to look. What gets larger is the example's owner. */
static struct stop first_stop(const struct search *search, const struct cause *cause) {
    size_t owner = 0;
    while (is_inner(search, search->path.items[owner])) owner++;
    for (size_t i = owner; cause->recurs && i < search->path.count; i++) {
        if (position_at(search, i) == cause->holder) owner = i;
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
static bool descend(const struct search *search, struct stop *stop) {
    while (stop->last_part) {
        uint32_t below = position_at(search, stop->last_part - 1);
        if (!instances_keep_growing(search, below)) break;
        /* A position that is no later than its holder's is a folded chain. */
        if (below <= position_at(search, stop->owner) || instances_multiply(search, below)) return false;
        *stop = stop_at(search, stop->last_part - 1);
    }
    return true;
}

/* A deque's subclass and a cache's wrapper have attributes too, which their bound does not cover. */
static bool leads_to_attribute(const struct graph *graph, const struct edge *edge) {
    const struct node *target = graph_node(graph, edge->to);
    if (target->role == ROLE_PLUMBING && (target->flags & NODE_PYTHON)) return true;
    return edge->label && !(edge->flags & (EDGE_ITEM | EDGE_KEY));
}

/* A native container is an inner part of whatever points to it. */
static node_id bounded_part(const struct search *search, struct stop stop) {
    const struct graph *graph = search->analysis->graph;
    for (size_t i = stop.last_part; i <= stop.owner; i++) {
        if (!graph_node(graph, search->path.items[i])->bound) continue;
        return i && leads_to_attribute(graph, way_in(search, search->path.items[i - 1])) ? 0 : search->path.items[i];
    }
    return 0;
}

/* One that has more than its limit is filled behind its back, as a queue's own deque can be. */
static bool keeps_bound(const struct node *node) {
    return graph_bound_kind(node) && node->length <= graph_bound_limit(node);
}

static struct bound sum_instances(const struct search *search, node_id container) {
    const struct graph *graph = search->analysis->graph;
    const uint32_t *positions = search->positions->of_node.items;
    bool inner = is_inner(search, container);
    struct bound sum = {.name = names[graph_bound_kind(graph_node(graph, container))]};
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const struct node *node = graph_node(graph, id);
        if (positions[id] != positions[container] || (inner ? !node->bound : is_inner(search, id))) continue;
        if (!keeps_bound(node)) return (struct bound){0};
        sum.limit += graph_bound_limit(node);
        sum.items += node->length;
    }
    return sum;
}

struct bound bounds_find(const struct analysis *analysis, const struct causes *causes, const struct cause *cause) {
    if (cause->kind != KIND_GROWTH) return (struct bound){0};
    struct search search = {.analysis = analysis, .positions = &causes->positions};
    trace_path(&search, cause->example);
    struct stop stop = first_stop(&search, cause);
    node_id container = descend(&search, &stop) ? bounded_part(&search, stop) : 0;
    vec_free(&search.path);
    return container ? sum_instances(&search, container) : (struct bound){0};
}
