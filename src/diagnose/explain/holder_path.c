#include "diagnose/explain/holder_path.h"

#include <ctype.h>
#include <string.h>

#include "diagnose/advice/advice.h"
#include "diagnose/explain/describe.h"
#include "diagnose/explain/native_fields.h"
#include "diagnose/explain/short_path.h"
#include "diagnose/holders/authors.h"
#include "diagnose/holders/cuts.h"
#include "record/facts.h"

/* A longer run of autograd nodes keeps this many at each end. */
enum { HISTORY_ENDS = 2 };
/* No more are put into words, of which the telling ones are then kept. */
enum { MOST_STOPS = 1000 };

/* An object that the user would see, with the edges that lead from it to the next. */
struct stop {
    node_id node; /* 0 stands for `folded` stops */
    uint32_t first_edge;
    uint32_t edge_count;
    uint32_t folded;
};

typedef VEC(struct stop) stops;

struct route {
    struct diagnosis *diagnosis;
    const struct analysis *analysis;
    const char *unit; /* of the finding's steps */
    const struct causes *causes;
    const struct cause *cause;
    const struct edge *dropped; /* the reference to let go of, where nothing grows */
    id_vec edges;
    struct map reported; /* the set of the nodes that some wrapper reports */
};

static const struct edge *edge_at(const struct route *route, size_t index) {
    return &route->analysis->graph->edges.items[route->edges.items[index]];
}

static uint8_t role_of(const struct route *route, node_id id) { return graph_node(route->analysis->graph, id)->role; }

static void find_stops(const struct route *route, node_id start, size_t first, size_t end, stops *out) {
    vec_push(out, (struct stop){.node = start, .first_edge = (uint32_t)first});
    for (size_t i = first; i < end; i++) {
        const struct edge *edge = edge_at(route, i);
        vec_last(out)->edge_count++;
        /* A bare block at the end is the memory itself, unless it belongs to an object that says its size. */
        uint8_t owner = role_of(route, vec_last(out)->node);
        bool is_the_memory = i + 1 == end && role_of(route, edge->to) == ROLE_BLOCK &&
                             (owner == ROLE_ROOT || owner == ROLE_OBJECT || owner == ROLE_BLOCK);
        if (is_the_memory || !analysis_is_inner_part(route->analysis->graph, edge))
            vec_push(out, (struct stop){.node = edge->to, .first_edge = (uint32_t)i + 1});
    }
}

static struct stop folded_stop(const stops *list, size_t first, size_t end) {
    uint32_t folded = 0;
    for (size_t i = first; i < end; i++) folded += list->items[i].node ? 1 : list->items[i].folded;
    return (struct stop){0, list->items[end - 1].first_edge, list->items[end - 1].edge_count, folded};
}

static void fold(stops *list, size_t first, size_t end) {
    list->items[first] = folded_stop(list, first, end);
    memmove(list->items + first + 1, list->items + end, (list->count - end) * sizeof(*list->items));
    list->count -= end - first - 1;
}

/* The last stop of the chain that begins at `first`, or `first` if none does. */
static size_t end_of_chain(const struct route *route, const stops *list, const struct map *last_passes, size_t first) {
    const struct positions *positions = &route->causes->positions;
    node_id node = list->items[first].node;
    size_t last = first;
    if (role_of(route, node) == ROLE_AUTOGRAD) {
        while (last + 1 < list->count && role_of(route, list->items[last + 1].node) == ROLE_AUTOGRAD) last++;
    } else if (positions->list.items[positions->of_node.items[node]].growth) {
        last = map_get(last_passes, positions->of_node.items[node]);
    }
    return last;
}

/* A chain passes the same position many times. Its first and last passes are kept. */
static void fold_chains(const struct route *route, stops *list) {
    struct map last_passes = {0};
    for (uint32_t i = 0; i < list->count; i++)
        *map_slot(&last_passes, route->causes->positions.of_node.items[list->items[i].node]) = i;
    size_t count = 0;
    for (size_t next = 0; next < list->count;) {
        size_t last = end_of_chain(route, list, &last_passes, next);
        size_t kept = role_of(route, list->items[next].node) == ROLE_AUTOGRAD ? HISTORY_ENDS : 1;
        for (size_t i = next + 1; i <= last; i++) {
            if (list->items[i].node == route->cause->grows) last = next;
        }
        if (last - next <= 2 * kept) {
            list->items[count++] = list->items[next++];
            continue;
        }
        for (size_t i = 0; i < kept; i++) list->items[count++] = list->items[next++];
        list->items[count++] = folded_stop(list, next, last + 1 - kept);
        next = last + 1 - kept;
    }
    list->count = count;
    map_free(&last_passes);
}

static void fold_middle(stops *list) {
    if (list->count > MOST_STOPS) fold(list, MOST_STOPS / 2, list->count - MOST_STOPS / 2);
}

struct via {
    char text[160];
    uint32_t traits;
};

static void name_via(const struct graph *graph, const struct edge *edge, bool generic, struct via *via) {
    const struct node *source = graph_node(graph, edge->from);
    const struct node *target = graph_node(graph, edge->to);
    const char *label = graph_name(graph, edge->label);
    if (source->role == ROLE_CONTAINER && (edge->flags & (EDGE_ITEM | EDGE_KEY))) {
        if (edge->flags & EDGE_KEY) via->traits |= VIA_KEY;
        TEXT_SET(via->text, "%s", edge->flags & EDGE_KEY ? "[key]" : "[*]");
        if (label[0] && !generic) TEXT_SET(via->text, "['%s']", label);
    } else if (label[0]) {
        TEXT_SET(via->text, "%s", label);
        bool local = source->role == ROLE_ROOT ||
                     (source->role == ROLE_OBJECT && source->detail && !(source->flags & NODE_OPAQUE) &&
                      graph_name(graph, source->detail)[0] != '(');
        bool assigned = (source->flags & NODE_PYTHON) && !text_equal(label, "__class__");
        via->traits |= local ? VIA_LOCAL : assigned ? VIA_ATTRIBUTE : VIA_FIELD;
        if ((edge->flags & EDGE_USER_NAME) && (source->flags & NODE_PYTHON)) via->traits |= VIA_USER_NAME;
    } else if (target->role == ROLE_PLUMBING && target->detail) {
        TEXT_SET(via->text, "%s", graph_name(graph, target->detail));
        via->traits |= VIA_CELL;
    }
}

/* PyTorch reports some of what a C++ half owns as if the Python half did. The collector sees across such a stretch. */
static void find_reported(struct route *route) {
    vec_each(const struct edge, edge, &route->analysis->graph->edges) {
        if (edge->strength == EDGE_BORROWED && (edge->flags & EDGE_COLLECTOR))
            *map_slot(&route->reported, edge->to) = 1;
    }
}

/* The user's code may set an attribute of the same name on something else. */
static bool is_set_by_user(const struct route *route, const struct stop *stop, const struct hop *hop) {
    uint8_t role = role_of(route, stop->node);
    return role != ROLE_OBJECT || hop->made_at.user || authors_is_instance_of_users(route->analysis->graph, stop->node);
}

static struct via describe_via(const struct route *route, const struct stop *stop, bool generic) {
    const struct graph *graph = route->analysis->graph;
    struct via via = {0};
    bool native = false;
    for (size_t i = stop->first_edge; i < stop->first_edge + stop->edge_count; i++) {
        const struct edge *edge = edge_at(route, i);
        /* An object's __dict__ may be an attribute of another, as where all instances share their state. */
        if ((via.traits & VIA_ATTRIBUTE) && !text_starts_with(via.text, "__") && edge->label &&
            (edge->flags & EDGE_ITEM))
            TEXT_APPEND(via.text, "['%s']", graph_name(graph, edge->label));
        if (!via.text[0]) name_via(graph, edge, generic, &via);
        if (edge == route->dropped) via.traits |= LETS_GO;
        if (!(edge->flags & EDGE_COLLECTOR) && !((edge->flags & EDGE_WRAPPER) && i == stop->first_edge)) native = true;
    }
    if (native && route->cause->kind == KIND_UNBREAKABLE_CYCLE &&
        !timeline_fact(route->analysis->timeline, FACT_NO_PYTHON)[0] &&
        !map_get(&route->reported, edge_at(route, stop->first_edge + stop->edge_count - 1)->to))
        via.traits |= VIA_UNSEEN;
    if (!via.text[0] && analysis_is_temporary(graph, edge_at(route, stop->first_edge))) {
        TEXT_SET(via.text, "(temporary)");
        via.traits |= VIA_TEMPORARY;
    }
    if (!via.text[0]) TEXT_SET(via.text, "%s", native ? NATIVE_FIELD : "(reference)");
    return via;
}

/* How many items the container gains in a step, from the ages of what they hold. */
static double items_per_step(const struct route *route, node_id container, const struct edge *like) {
    const struct causes *causes = route->causes;
    step_set steps = 0;
    double items = 0;
    graph_each_edge(edge, route->analysis->graph, container) {
        step_set held = causes->positions.held.items[edge->to];
        if (!held || (edge->flags & (EDGE_ITEM | EDGE_KEY)) != (like->flags & (EDGE_ITEM | EDGE_KEY))) continue;
        steps |= (step_set)1 << steps_oldest(held);
        items++;
    }
    return causes_per_step(causes, items, steps);
}

static bool is_what_grows(const struct route *route, const stops *list, size_t index) {
    const struct cause *cause = route->cause;
    return cause->grows == cause->example ? index + 1 == list->count
                                          : cause->grows && list->items[index].node == cause->grows;
}

static struct hop describe_stop(const struct route *route, const struct stop *stop, bool grows, bool is_last) {
    struct hop hop = {0};
    if (stop->node) {
        struct item_rate growth = {0, route->unit};
        if (grows && stop->edge_count)
            growth.items = items_per_step(route, stop->node, edge_at(route, stop->first_edge));
        hop = describe_node(route->diagnosis, route->analysis, stop->node, growth);
    }
    if (!is_last) {
        struct via via = describe_via(route, stop, grows);
        if (stop->node && !is_set_by_user(route, stop, &hop)) via.traits &= ~(uint32_t)VIA_USER_NAME;
        hop.via = names_add(&route->diagnosis->names, via.text);
        hop.traits |= via.traits;
    }
    return hop;
}

static void add_hops(const struct route *route, const stops *list, size_t count, struct long_path *out) {
    for (size_t i = 0; i < count; i++) {
        const struct stop *stop = &list->items[i];
        bool grows = is_what_grows(route, list, i);
        struct hop hop = describe_stop(route, stop, grows, i + 1 == list->count);
        if (grows && i > 0 &&
            ((hop.traits & IS_BLOCK) || !cuts_growth_is_emptied(route->analysis, route->causes, route->cause))) {
            vec_last(&out->hops)->traits |= LETS_GO;
        } else if (grows) {
            hop.traits |= LETS_GO;
        }
        if (grows) hop.traits |= GROWS;
        if (hop.traits & IS_BLOCK)
            describe_block(route->diagnosis, route->analysis->graph, stop->node, out->hops.items, out->hops.count,
                           &hop);
        vec_push(&out->hops, hop);
        vec_push(&out->stand_for, stop->node ? 1 : stop->folded);
    }
}

/* A guess is confirmed when the count of its target, or of the first counted object after it, needs it. */
static bool is_confirmed(const struct route *route) {
    bool waiting = false;
    for (size_t i = 0; i < route->edges.count; i++) {
        const struct edge *edge = edge_at(route, i);
        bool counted = graph_node(route->analysis->graph, edge->to)->flags & NODE_COUNTED;
        if (counted && counts_hold(&route->analysis->counts, route->analysis->graph, edge) == HOLD_UNCERTAIN)
            return false;
        if (counted) waiting = false;
        if (!counted && edge->strength == EDGE_GUESSED && role_of(route, edge->from) == ROLE_ROOT) waiting = true;
    }
    return !waiting;
}

/* Puts the way round first, turned so that it starts at an object that the user would see. Returns that object. */
static node_id add_round(struct route *route, node_id exit, size_t *round_edges) {
    const struct analysis *analysis = route->analysis;
    id_vec round = {0};
    paths_round(analysis->graph, &analysis->counts, &analysis->fates, exit, &round);
    size_t turn = round.count;
    while (turn > 0 && analysis_is_inner_part(analysis->graph, &analysis->graph->edges.items[round.items[turn - 1]]))
        turn--;
    if (turn == 0) turn = round.count;
    for (size_t i = 0; i < round.count; i++) vec_push(&route->edges, round.items[(turn + i) % round.count]);
    for (size_t i = turn; i < round.count; i++) vec_push(&route->edges, round.items[i]);
    *round_edges = round.count;
    vec_free(&round);
    return *round_edges ? edge_at(route, 0)->from : exit;
}

/* A module's child is its attribute to the user, who never sees the dictionary in between. */
static void join_submodules(struct diagnosis *diagnosis, struct long_path *path) {
    size_t count = 0;
    for (size_t i = 0; i < path->hops.count; i++, count++) {
        struct hop *hop = &path->hops.items[count];
        *hop = path->hops.items[i];
        path->stand_for.items[count] = path->stand_for.items[i];
        if (path->round_length || !text_equal(diagnosis_text(diagnosis, hop->via), "_modules")) continue;
        hop->traits = (hop->traits & ~(uint32_t)VIA_NAME) | VIA_MEMBER;
        const struct hop *table = &path->hops.items[i + 1];
        const char *key = diagnosis_text(diagnosis, table->via);
        if (!text_starts_with(key, "['") || (table->traits & (GROWS | LETS_GO))) continue;
        bool is_index = isdigit((unsigned char)key[2]);
        hop->via = diagnosis_format(diagnosis, is_index ? "[%.*s]" : "%.*s", (int)strlen(key) - 4, key + 2);
        hop->traits = (hop->traits & ~(uint32_t)VIA_MEMBER) | (is_index ? 0 : VIA_ATTRIBUTE);
        i++;
    }
    path->hops.count = path->stand_for.count = count;
}

static void add_way(const struct route *route, node_id start, size_t round_edges, struct long_path *out) {
    stops list = {0};
    if (round_edges) {
        /* Within a cycle every member has the same position, which says nothing of repeats. */
        find_stops(route, start, 0, round_edges, &list);
        fold_middle(&list);
        add_hops(route, &list, list.count - 1, out);
        out->round_length = out->hops.count;
        list.count = 0;
    }
    find_stops(route, start, round_edges, route->edges.count, &list);
    fold_chains(route, &list);
    fold_middle(&list);
    add_hops(route, &list, list.count, out);
    vec_free(&list);
}

static node_id describe_route(struct route *route, struct finding *out) {
    const struct analysis *analysis = route->analysis;
    vec_reserve(&route->edges, MOST_HOPS);
    id_vec backwards = {0};
    node_id origin = route->cause->example;
    for (const struct edge *edge; (edge = paths_way_in(&analysis->paths, analysis->graph, origin));
         origin = edge->from) {
        vec_push(&backwards, (uint32_t)(edge - analysis->graph->edges.items));
    }
    size_t round_edges = 0;
    node_id start = fate_is_cycle(route->cause->fate) ? add_round(route, origin, &round_edges) : origin;
    while (backwards.count) vec_push(&route->edges, vec_pop(&backwards));
    if (route->cause->kind == KIND_UNBREAKABLE_CYCLE) find_reported(route);

    struct long_path path = {0};
    add_way(route, start, round_edges, &path);
    join_submodules(route->diagnosis, &path);
    native_fields_name(route->diagnosis, path.hops.items, path.hops.count);
    advice_mark_telling(route->diagnosis, route->cause->kind, path.hops.items, path.hops.count, path.round_length);
    short_path_make(route->diagnosis, &path, out);
    out->proved &= is_confirmed(route);
    map_free(&route->reported);
    vec_free(&backwards);
    vec_free(&route->edges);
    return origin;
}

node_id holder_path_describe(struct diagnosis *diagnosis, const struct analysis *analysis, const struct causes *causes,
                             const struct cause *cause, struct finding *out) {
    return describe_route(&(struct route){.diagnosis = diagnosis,
                                          .analysis = analysis,
                                          .unit = step_unit_name(out->step),
                                          .causes = causes,
                                          .cause = cause},
                          out);
}

node_id holder_path_describe_to(struct diagnosis *diagnosis, const struct analysis *analysis, node_id target,
                                enum fate fate, const struct edge *dropped, struct finding *out) {
    struct causes none = {0};
    vec_resize(&none.positions.list, 1);
    vec_resize(&none.positions.of_node, analysis->graph->nodes.count);
    vec_resize(&none.positions.held, analysis->graph->nodes.count);
    struct cause cause = {.kind = KIND_COUNT, .fate = fate, .example = target};
    node_id origin = describe_route(
        &(struct route){
            .diagnosis = diagnosis, .analysis = analysis, .causes = &none, .cause = &cause, .dropped = dropped},
        out);
    causes_free(&none);
    return origin;
}
