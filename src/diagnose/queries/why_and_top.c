#include "diagnose/queries/why_and_top.h"

#include <fnmatch.h>

#include "base/hash.h"
#include "diagnose/explain/describe.h"
#include "diagnose/explain/holder_path.h"
#include "graph/dominators.h"

enum { MOST_HOLDERS_SHOWN = 20, MOST_HOLDERS_TRIED = 200 };

static const char stored_traceback[] =
    "this is a stored traceback, which keeps the locals of every frame in it. Python and IPython keep the last one for "
    "debugging, in sys.last_traceback, until the next error";
static const char output_cache[] = "this is the output cache, which keeps what a cell displayed. `%reset -f out` "
                                   "empties it, and a semicolon at the end "
                                   "of a cell keeps its result out";

/* The first rule that some hop matches applies. */
static const struct hint {
    const char *object;
    const char *via;
    const char *words;
} hints[] = {
    {"*", "last_traceback", stored_traceback},
    {"*", "last_value", stored_traceback},
    {"*", "last_exc", stored_traceback},
    {"*TB", "tb", stored_traceback},
    {"traceback", "*",
     "this is a stored traceback, which keeps the locals of every frame in it. Keep str(error) instead, or call "
     "traceback.clear_frames()"},
    {"module __main__", "Out", output_cache},
    {"module __main__", "_oh", output_cache},
    {"module __main__", "_[0-9]*", output_cache},
    {"*DisplayHook", "*", output_cache},
    {"*Shell", "user_ns_hidden", output_cache},
    {"ExecutionResult", "result", output_cache},
    {"module builtins", "_", output_cache},
};

static bool has_hop(const struct diagnosis *diagnosis, const struct finding *holder, const char *object,
                    const char *via) {
    for (const struct hop *hop = holder->path; hop + 1 < holder->path + holder->hop_count; hop++) {
        if (!fnmatch(object, diagnosis_text(diagnosis, hop->name), 0) &&
            !fnmatch(via, diagnosis_text(diagnosis, hop->via), 0))
            return true;
    }
    return false;
}

/* Outside a notebook, an underscore is a name like any other. */
static bool is_notebook(const struct graph *graph) {
    vec_each(const struct node, node, &graph->nodes) {
        if (node->role == ROLE_OBJECT && text_ends_with(graph_name(graph, node->type), "DisplayHook")) return true;
    }
    return false;
}

static const char *hint_for(const struct diagnosis *diagnosis, const struct analysis *analysis,
                            const struct finding *holder, enum fate fate) {
    static const char *const of_fate[] = {
        [FATE_UNACCOUNTED] =
            "the first object has more references than were found, so native code holds it or has lost count",
        [FATE_ORPHANED] = "nothing points to the first block, so native code has leaked it",
        [FATE_UNBREAKABLE] = "this cycle is dead, and gc.collect() cannot free it",
        [FATE_COLLECTABLE] = "this cycle is dead, and gc.collect() will free it",
    };
    if (fate > FATE_ALIVE) return of_fate[fate];
    for (const struct hint *hint = hints; hint < hints + COUNT_OF(hints); hint++) {
        if (has_hop(diagnosis, holder, hint->object, hint->via)) return hint->words;
    }
    for (const char *name = "___"; *name; name++) {
        if (has_hop(diagnosis, holder, "module __main__", name) && is_notebook(analysis->graph)) return output_cache;
    }
    return "";
}

/* Returns the node at which the path starts. */
static node_id describe_holder(struct diagnosis *diagnosis, const struct analysis *analysis, node_id target,
                               enum fate fate, struct finding *out) {
    *out = (struct finding){.proved = true};
    node_id origin = holder_path_describe_to(diagnosis, analysis, target, fate, NULL, out);
    out->advice = names_add(&diagnosis->names, hint_for(diagnosis, analysis, out, fate));
    return origin;
}

static node_id other_half(const struct graph *graph, node_id id) {
    graph_each_edge(edge, graph, id) {
        if (edge->flags & EDGE_WRAPPER) return edge->to;
    }
    return id;
}

static bool is_new(const struct diagnosis *diagnosis, const struct finding *holder, struct map *seen) {
    text path = {0};
    finding_spell_path(diagnosis, holder, &path);
    bool first = !(*map_slot(seen, hash_bytes(0, text_get(&path), path.count)))++;
    vec_free(&path);
    return first;
}

/* A word of the C stack is as likely to be stale, and says nothing. Nor does anything dead or lost that points to an
 * object which is never freed. */
static bool is_holder(const struct analysis *analysis, const struct edge *edge) {
    const struct graph *graph = analysis->graph;
    if ((graph_node(graph, edge->to)->flags & NODE_ROOT) && analysis->fates.of_node.items[edge->from] != FATE_ALIVE)
        return false;
    bool reached = analysis->paths.way_in.items[edge->from] || analysis->fates.origin.items[edge->from];
    return reached && counts_hold(&analysis->counts, graph, edge) &&
           !(graph_node(graph, edge->from)->flags & NODE_DOUBTFUL);
}

static bool is_stray(const struct analysis *analysis, const struct edge *edge) {
    return counts_hold(&analysis->counts, analysis->graph, edge) == HOLD_UNCERTAIN &&
           graph_node(analysis->graph, edge->from)->role == ROLE_BLOCK;
}

/* With the object's own edges cut, what only it leads to is no holder. */
static void list_holders(struct diagnosis *diagnosis, struct analysis *analysis, const node_id halves[2],
                         struct answer *out) {
    const struct graph *graph = analysis->graph;
    for (int half = 0; half < 2; half++) {
        graph_each_edge(edge, graph, halves[half]) analysis->counts.holds.items[edge - graph->edges.items] = HOLD_NONE;
    }
    analysis_find_paths(analysis);
    struct map seen = {0};
    size_t tried = 0;
    /* Where there are more guesses than references, a word in a bare block gives way to a known object's field. */
    bool has_likelier = false;
    vec_each(const struct edge, edge, &graph->edges) {
        has_likelier |= (edge->to == halves[0] || edge->to == halves[1]) && is_holder(analysis, edge) &&
                        counts_hold(&analysis->counts, graph, edge) == HOLD_UNCERTAIN && !is_stray(analysis, edge);
    }
    vec_each(const struct edge, edge, &graph->edges) {
        if ((edge->to != halves[0] && edge->to != halves[1]) || !is_holder(analysis, edge)) continue;
        if (has_likelier && is_stray(analysis, edge)) continue;
        if (out->holders.count == MOST_HOLDERS_SHOWN || tried++ >= MOST_HOLDERS_TRIED) {
            out->left_out++;
            continue;
        }
        struct finding holder;
        analysis->paths.way_in.items[edge->to] = (uint32_t)(edge - graph->edges.items) + 1;
        describe_holder(diagnosis, analysis, edge->to, analysis->fates.of_node.items[edge->from], &holder);
        bool is_from_probe = has_hop(diagnosis, &holder, "class StanchProbe*", "*");
        if (!is_from_probe && is_new(diagnosis, &holder, &seen)) vec_push(&out->holders, holder);
    }
    map_free(&seen);
}

void answer_why(struct diagnosis *diagnosis, struct analysis *analysis, struct answer *out) {
    const struct graph *graph = analysis->graph;
    const node_id halves[2] = {graph->target, other_half(graph, graph->target)};
    *out = (struct answer){.subject = describe_node(diagnosis, analysis, graph->target, 0).object};
    enum fate fate = analysis->fates.of_node.items[graph->target];
    uint32_t missing = analysis->counts.missing.items[halves[0]];
    if (halves[1] != halves[0]) missing += analysis->counts.missing.items[halves[1]];
    if (graph_node(graph, graph->target)->flags & NODE_ROOT) {
        out->remark =
            diagnosis_format(diagnosis, "it is an imported module or an immortal object, which Python never frees");
    } else if (missing) {
        out->remark = diagnosis_format(
            diagnosis,
            "%u of its references belong%s to nothing that was found, so native code holds it or has lost count",
            missing, missing == 1 ? "s" : "");
    }
    if (!fate_is_cycle(fate)) {
        list_holders(diagnosis, analysis, halves, out);
        return;
    }
    struct finding holder;
    describe_holder(diagnosis, analysis, graph->target, fate, &holder);
    if (holder.round_length) vec_push(&out->holders, holder);
}

struct retainer {
    double bytes;
    double on_devices;
    node_id node;
    node_id heaviest; /* of those that it dominates directly */
    bool only_names;  /* a module, a frame or their dictionary: what it names is the retainer */
    uint32_t others;  /* that it stands for */
};

typedef VEC(struct retainer) retainer_vec;

static void weigh(const struct analysis *analysis, const struct dominators *dominators, retainer_vec *tree) {
    vec_resize(tree, analysis->graph->nodes.count);
    tree->items[0].only_names = true;
    vec_each(const node_id, id, &dominators->order) {
        const struct node *node = graph_node(analysis->graph, *id);
        bool on_device = timeline_space(analysis->timeline, node->site) >= SPACE_CUDA;
        bool names = (node->flags & NODE_ROOT) || ((node->flags & NODE_PYTHON) && node->role == ROLE_PLUMBING);
        tree->items[*id] = (struct retainer){(double)node->size,
                                             on_device ? (double)node->size : 0,
                                             *id,
                                             0,
                                             names && tree->items[dominators->parent.items[*id]].only_names,
                                             0};
    }
    for (size_t i = dominators->order.count; i-- > 0;) {
        const struct retainer *child = &tree->items[dominators->order.items[i]];
        struct retainer *parent = &tree->items[dominators->parent.items[child->node]];
        parent->bytes += child->bytes;
        parent->on_devices += child->on_devices;
        if (!parent->heaviest || child->bytes > tree->items[parent->heaviest].bytes) parent->heaviest = child->node;
    }
}

static bool is_heavier(const void *left, const void *right) {
    return ((const struct retainer *)left)->bytes > ((const struct retainer *)right)->bytes;
}

/* Goes down for as long as one object has nearly all of it. */
static node_id essence_of(const struct analysis *analysis, const retainer_vec *tree, node_id id) {
    double whole = tree->items[id].bytes;
    for (node_id next = tree->items[id].heaviest; next && tree->items[next].bytes >= 0.9 * whole;
         next = tree->items[next].heaviest) {
        const struct edge *edge = paths_way_in(&analysis->paths, analysis->graph, next);
        if (edge && !analysis_is_inner_part(analysis->graph, edge) &&
            graph_node(analysis->graph, next)->role != ROLE_AUTOGRAD)
            id = next;
    }
    return id;
}

/* Dead sets from one line are one retainer, or a leak of cycles would fill the list. */
static void add_retainer(const struct analysis *analysis, const struct retainer *retainer, struct map *by_sort,
                         retainer_vec *list) {
    const struct node *node = graph_node(analysis->graph, retainer->node);
    enum fate fate = analysis->fates.of_node.items[retainer->node];
    bool alone = fate == FATE_ALIVE || node->site < SITE_FIRST_STACK;
    uint32_t *index = map_slot(by_sort, alone ? retainer->node : hash_mix(hash_pair(node->site, node->type), fate));
    if (*index && list->items) {
        list->items[*index - 1].bytes += retainer->bytes;
        list->items[*index - 1].on_devices += retainer->on_devices;
        list->items[*index - 1].others++;
    } else {
        vec_push(list, *retainer);
        *index = (uint32_t)list->count;
    }
}

void answer_top(struct diagnosis *diagnosis, const struct analysis *analysis, size_t count, struct answer *out) {
    struct dominators dominators;
    retainer_vec tree = {0};
    retainer_vec list = {0};
    struct map by_sort = {0};
    dominators_find(analysis->graph, &analysis->counts, &analysis->paths, &dominators);
    weigh(analysis, &dominators, &tree);
    *out = (struct answer){.live = tree.items[0].bytes};
    vec_each(const node_id, id, &dominators.order) {
        const struct retainer *retainer = &tree.items[*id];
        if (!retainer->only_names && tree.items[dominators.parent.items[*id]].only_names && retainer->bytes >= KIB)
            add_retainer(analysis, retainer, &by_sort, &list);
    }
    map_free(&by_sort);
    vec_sort(&list, is_heavier);
    for (size_t i = 0; i < count && i < list.count; i++) {
        struct finding holder;
        node_id id = essence_of(analysis, &tree, list.items[i].node);
        describe_holder(diagnosis, analysis, id, analysis->fates.of_node.items[id], &holder);
        holder.bytes = list.items[i].bytes;
        holder.buffers = list.items[i].others + 1;
        holder.space = list.items[i].on_devices * 2 > holder.bytes ? SPACE_CUDA : SPACE_HOST;
        vec_push(&out->holders, holder);
    }
    vec_free(&tree);
    vec_free(&list);
    dominators_free(&dominators);
}
