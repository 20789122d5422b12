#include "diagnose/queries/breakdown.h"

#include "diagnose/explain/describe.h"
#include "diagnose/explain/holder_path.h"

struct census {
    struct analysis analysis;
    struct breakdown *out;
    byte_vec claimed; /* a share plus one */
    id_vec stack;
};

static double size_here(const struct census *census, node_id id) {
    const struct node *node = graph_node(census->analysis.graph, id);
    return space_device(timeline_space(census->analysis.timeline, node->site)) == census->out->space
               ? (double)node->size
               : 0;
}

static bool is_labelled(const struct graph *graph, const struct edge *edge, const char *label) {
    return edge->label && text_equal(graph_name(graph, edge->label), label);
}

/* Whether the edge leads on to tensor data, and not to a gradient, a history or some other object. */
static bool leads_to_data(const struct census *census, const struct edge *edge, enum share share) {
    const struct graph *graph = census->analysis.graph;
    const struct node *target = graph_node(graph, edge->to);
    if (!counts_hold(&census->analysis.counts, graph, edge) || (edge->flags & EDGE_KEY)) return false;
    if (is_labelled(graph, edge, "grad") || is_labelled(graph, edge, "variable")) return false;
    switch (target->role) {
    case ROLE_TENSOR:
    case ROLE_STORAGE:
    case ROLE_BUFFER:
    case ROLE_PLUMBING: return true;
    case ROLE_CONTAINER: return share == SHARE_OPTIMIZER || share == SHARE_ACTIVATIONS;
    case ROLE_BLOCK: return share == SHARE_ACTIVATIONS;
    default: return false;
    }
}

/* Only the data counts. A buffer that several shares reach belongs to the first. */
static void claim(struct census *census, node_id start, enum share share) {
    const struct graph *graph = census->analysis.graph;
    if (census->claimed.items[start]) return;
    census->claimed.items[start] = (uint8_t)(share + 1);
    vec_push(&census->stack, start);
    while (census->stack.count) {
        node_id id = vec_pop(&census->stack);
        if (graph_node(graph, id)->role == ROLE_BUFFER) census->out->shares[share] += size_here(census, id);
        graph_each_edge(edge, graph, id) {
            if (census->claimed.items[edge->to] || !leads_to_data(census, edge, share)) continue;
            census->claimed.items[edge->to] = (uint8_t)(share + 1);
            vec_push(&census->stack, edge->to);
        }
    }
}

static void claim_parameters(struct census *census, const struct graph *graph) {
    struct map seen = {0};
    vec_each(const struct edge, edge, &graph->edges) {
        if (!is_labelled(graph, edge, "_parameters") || (*map_slot(&seen, edge->to))++) continue;
        graph_each_edge(item, graph, edge->to) {
            if (graph_node(graph, item->to)->role == ROLE_TENSOR) claim(census, item->to, SHARE_PARAMETERS);
        }
    }
    map_free(&seen);
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const struct node *node = graph_node(graph, id);
        if (node->role == ROLE_TENSOR && text_ends_with(graph_name(graph, node->type), "Parameter"))
            claim(census, id, SHARE_PARAMETERS);
    }
}

static void claim_shares(struct census *census) {
    const struct graph *graph = census->analysis.graph;
    claim_parameters(census, graph);
    vec_each(const struct edge, edge, &graph->edges) {
        if (is_labelled(graph, edge, "grad") && !(graph_node(graph, edge->from)->flags & NODE_PYTHON))
            claim(census, edge->to, SHARE_GRADIENTS);
    }
    /* An optimizer is whatever has both of these attributes. */
    node_id optimizer = 0;
    vec_each(const struct edge, groups, &graph->edges) {
        if (groups->from == optimizer || !is_labelled(graph, groups, "param_groups")) continue;
        optimizer = groups->from;
        graph_each_edge(edge, graph, optimizer) {
            if (is_labelled(graph, edge, "state")) claim(census, edge->to, SHARE_OPTIMIZER);
        }
    }
    for (node_id id = 1; id < graph->nodes.count; id++) {
        if (graph_node(graph, id)->role == ROLE_AUTOGRAD) claim(census, id, SHARE_ACTIVATIONS);
    }
}

struct holder {
    double bytes;     /* of all that its paths lead to */
    node_id heaviest; /* of its children */
    node_id node;
    node_id owner; /* of an inner part; otherwise the node itself */
};

typedef VEC(struct holder) holders;

static void weigh(const struct census *census, holders *tree) {
    const struct analysis *analysis = &census->analysis;
    vec_resize(tree, analysis->graph->nodes.count);
    for (node_id id = 1; id < tree->count; id++) {
        const struct node *node = graph_node(analysis->graph, id);
        tree->items[id].node = id;
        tree->items[id].bytes = node->role == ROLE_BUFFER && census->claimed.items[id] ? 0 : size_here(census, id);
        census->out->shares[SHARE_OTHER] += tree->items[id].bytes;
    }
    vec_each(const node_id, id, &analysis->paths.order) {
        const struct edge *edge = paths_way_in(&analysis->paths, analysis->graph, *id);
        bool inner = edge && analysis_is_inner_part(analysis->graph, edge);
        tree->items[*id].owner = inner ? tree->items[edge->from].owner : *id;
    }
    for (size_t i = analysis->paths.order.count; i-- > 0;) {
        node_id id = analysis->paths.order.items[i];
        const struct edge *edge = paths_way_in(&analysis->paths, analysis->graph, id);
        if (!edge) continue;
        struct holder *parent = &tree->items[edge->from];
        parent->bytes += tree->items[id].bytes;
        if (tree->items[id].bytes > tree->items[parent->heaviest].bytes) parent->heaviest = id;
    }
}

/* A holder is what a module's global or a running function's local names, or a static as a whole. */
static bool is_holder(const struct analysis *analysis, const holders *tree, node_id id) {
    const struct graph *graph = analysis->graph;
    const struct edge *edge = paths_way_in(&analysis->paths, graph, id);
    if (edge && analysis_is_inner_part(graph, edge)) return false;
    node_id owner = tree->items[edge ? edge->from : id].owner;
    const struct node *root = graph_node(graph, owner);
    if (analysis->fates.of_node.items[id] != FATE_ALIVE || paths_way_in(&analysis->paths, graph, owner)) return false;
    bool has_names = root->role == ROLE_MODULE || text_equal(graph_name(graph, root->type), "frame");
    return has_names == (edge != NULL);
}

/* Goes down for as long as one object has nearly all of it. */
static name_id spell_holder(struct diagnosis *diagnosis, const struct analysis *analysis, const holders *tree,
                            node_id id) {
    double whole = tree->items[id].bytes;
    for (node_id next = id; next && tree->items[next].bytes >= 0.9 * whole; next = tree->items[next].heaviest) {
        if (next != id &&
            !analysis_is_inner_part(analysis->graph, paths_way_in(&analysis->paths, analysis->graph, next)))
            id = next;
    }
    struct finding finding = {0};
    holder_path_describe_to(diagnosis, analysis, id, FATE_ALIVE, NULL, &finding);
    text path = {0};
    finding_spell_path(diagnosis, &finding, &path);
    name_id name = names_add(&diagnosis->names, text_get(&path));
    vec_free(&path);
    return name;
}

static bool is_heavier(const void *left, const void *right) {
    return ((const struct holder *)left)->bytes > ((const struct holder *)right)->bytes;
}

/* At a peak, the statics and modules of libraries are no news unless they have tensors. */
static bool is_baseline(const struct analysis *analysis, const holders *tree, node_id id) {
    node_id root = id;
    for (const struct edge *edge; (edge = paths_way_in(&analysis->paths, analysis->graph, root));) root = edge->from;
    while (tree->items[id].heaviest) id = tree->items[id].heaviest;
    return analysis->graph->moment && !(graph_node(analysis->graph, root)->flags & NODE_USER) &&
           graph_node(analysis->graph, id)->role != ROLE_BUFFER;
}

/* A snapshot from inside an allocation finds the operator's own blocks on the C stack, or nowhere yet. */
static bool is_in_hand(const struct analysis *analysis, node_id id) {
    const struct graph *graph = analysis->graph;
    bool is_in_operator = graph->moment || (graph->failed.site && !graph->failed.size);
    return is_in_operator && !paths_way_in(&analysis->paths, graph, id) &&
           (analysis->fates.of_node.items[id] == FATE_ORPHANED ||
            text_equal(graph_name(graph, graph_node(graph, id)->type), "C stack"));
}

/* Dead memory has no name, so each fate is one holder, under a number that no node has. */
static void list_holders(struct diagnosis *diagnosis, struct census *census) {
    static const char *const fates[] = {[FATE_UNDECIDED] = BREAKDOWN_IN_HAND,
                                        [FATE_UNACCOUNTED] = "objects whose holder was not found",
                                        [FATE_ORPHANED] = "native blocks that nothing points to",
                                        [FATE_UNBREAKABLE] = "dead cycles that the collector cannot free",
                                        [FATE_COLLECTABLE] = "dead cycles that wait for the collector"};
    const struct analysis *analysis = &census->analysis;
    struct breakdown *out = census->out;
    holders tree = {0};
    holders list = {0};
    weigh(census, &tree);
    vec_resize(&list, COUNT_OF(fates));
    for (node_id fate = 0; fate < list.count; fate++) list.items[fate].node = (node_id)tree.count + fate;
    vec_each(const node_id, id, &analysis->paths.order) {
        uint8_t fate = analysis->fates.of_node.items[*id];
        if (is_in_hand(analysis, *id)) {
            list.items[FATE_UNDECIDED].bytes += tree.items[*id].bytes;
        } else if (fate > FATE_ALIVE && !paths_way_in(&analysis->paths, analysis->graph, *id)) {
            list.items[fate].bytes += tree.items[*id].bytes;
        } else if (tree.items[*id].bytes >= MIB && is_holder(analysis, &tree, *id) &&
                   !is_baseline(analysis, &tree, *id)) {
            vec_push(&list, tree.items[*id]);
        }
    }
    vec_sort(&list, is_heavier);
    double all = breakdown_total(out);
    for (size_t i = 0;
         i < MOST_HOLDERS && i < list.count && list.items[i].bytes >= MIB && list.items[i].bytes * 100 >= all; i++) {
        node_id id = list.items[i].node;
        out->holders[i].path = id < tree.count ? spell_holder(diagnosis, analysis, &tree, id)
                                               : names_add(&diagnosis->names, fates[id - tree.count]);
        out->holders[i].bytes = list.items[i].bytes;
        out->holder_count++;
    }
    vec_free(&tree);
    vec_free(&list);
}

void breakdown_make(struct diagnosis *diagnosis, const struct analysis *analysis, struct breakdown *out,
                    byte_vec *shares) {
    struct census census = {*analysis, .out = out};
    out->idle = idle_in(analysis->timeline, analysis->graph->sample, out->space);
    vec_resize(&census.claimed, analysis->graph->nodes.count);
    claim_shares(&census);
    list_holders(diagnosis, &census);
    vec_each(uint8_t, share, &census.claimed) *share = *share ? *share - 1 : SHARE_OTHER;
    *shares = census.claimed;
    vec_free(&census.stack);
}

void breakdown_add(struct diagnosis *diagnosis, const struct timeline *timeline, const struct graph *graph) {
    struct finding failure = {0};
    describe_site(diagnosis, timeline, graph->failed.site, &failure);
    bool wanted[SPACE_COUNT] = {0};
    wanted[space_device(failure.space)] = true;
    vec_each(const struct node, node, &graph->nodes)
        wanted[space_device(timeline_space(timeline, node->site))] |= !graph->failed.size;
    struct analysis analysis;
    analysis_run(graph, timeline, &analysis);
    for (int space = 0; space < SPACE_COUNT; space++) {
        if (!wanted[space]) continue;
        struct breakdown breakdown = {
            .space = space, .failed_bytes = (double)graph->failed.size, .failed_at = finding_user_line(&failure)};
        byte_vec shares;
        breakdown_make(diagnosis, &analysis, &breakdown, &shares);
        vec_push(&diagnosis->breakdowns, breakdown);
        vec_free(&shares);
    }
    analysis_free(&analysis);
}
