#include "diagnose/queries/answer.h"

#include <fnmatch.h>

#include "base/hash.h"
#include "diagnose/explain/describe.h"
#include "diagnose/explain/holder_path.h"
#include "diagnose/queries/left_behind.h"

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

void answer_describe_holder(struct diagnosis *diagnosis, const struct analysis *analysis, node_id target,
                            enum fate fate, struct finding *out) {
    *out = (struct finding){.proved = true};
    holder_path_describe_to(diagnosis, analysis, target, fate, NULL, out);
    out->advice = names_add(&diagnosis->names, hint_for(diagnosis, analysis, out, fate));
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
        answer_describe_holder(diagnosis, analysis, edge->to, analysis->fates.of_node.items[edge->from], &holder);
        bool is_from_probe = has_hop(diagnosis, &holder, "class StanchProbe*", "*");
        if (!is_from_probe && is_new(diagnosis, &holder, &seen)) vec_push(&out->holders, holder);
    }
    map_free(&seen);
}

static void add_keepers(struct diagnosis *diagnosis, const struct analysis *analysis, const struct remains *remains,
                        struct answer *out) {
    out->direct = out->holders.count;
    for (const struct finding *keeper = &remains->holders; keeper && keeper->hop_count;
         keeper = finding_next_holder(diagnosis, keeper)) {
        vec_push(&out->holders, *keeper);
        vec_last(&out->holders)->next_holder = 0;
        vec_last(&out->holders)->advice =
            names_add(&diagnosis->names, hint_for(diagnosis, analysis, keeper, remains->fate));
    }
}

static name_id introduce_keepers(struct diagnosis *diagnosis, const struct remains *remains, const char *before,
                                 const char *after) {
    if (!remains->holders.hop_count) return 0;
    text names = {0};
    if (remains->fate == FATE_ALIVE) finding_spell_holders(diagnosis, &remains->holders, &names);
    if (remains->has_more_holders) text_add(&names, ", and more");
    name_id amount = left_behind_spell_amount(diagnosis, remains);
    name_id words = diagnosis_format(diagnosis, "%s%s%s%s", before, diagnosis_text(diagnosis, amount), after,
                                     names.count ? text_get(&names) : "something dead or lost");
    vec_free(&names);
    return words;
}

/* A dead reference does not say what it referred to. */
void answer_why_freed(struct diagnosis *diagnosis, const struct analysis *analysis, struct answer *out) {
    const struct graph *graph = analysis->graph;
    *out = (struct answer){.subject = names_add(&diagnosis->names, "The object"), .is_freed = true};
    id_vec parameters = {0};
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const struct node *node = graph_node(graph, id);
        if (node->role == ROLE_TENSOR && (node->flags & NODE_PYTHON) && models_is_parameter(graph, id))
            vec_push(&parameters, analysis_half_of(graph, id, false));
    }
    models_keep_orphans(graph, &parameters);
    struct remains remains = {0};
    if (parameters.count) left_behind_find(diagnosis, analysis, &parameters, 0, &remains);
    add_keepers(diagnosis, analysis, &remains, out);
    out->of_tensors = introduce_keepers(diagnosis, &remains, "The tensors of some model, perhaps this one, have not: ",
                                        " belong to no module any more, and are held by ");
    vec_free(&parameters);
}

static void explain_object(struct diagnosis *diagnosis, struct analysis *analysis, struct answer *out) {
    const struct graph *graph = analysis->graph;
    const node_id halves[2] = {graph->target, analysis_half_of(graph, graph->target, false)};
    *out = (struct answer){.subject = describe_node(diagnosis, analysis, graph->target, NO_GROWTH).object};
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
    answer_describe_holder(diagnosis, analysis, graph->target, fate, &holder);
    if (holder.round_length) vec_push(&out->holders, holder);
}

void answer_why(struct diagnosis *diagnosis, struct analysis *analysis, struct answer *out) {
    const struct graph *graph = analysis->graph;
    id_vec parameters = {0};
    struct remains remains = {0};
    if (models_is_module(graph, graph->target)) models_list_parameters(graph, graph->target, &parameters);
    if (parameters.count) left_behind_find(diagnosis, analysis, &parameters, graph->target, &remains);
    explain_object(diagnosis, analysis, out);
    add_keepers(diagnosis, analysis, &remains, out);
    out->of_tensors =
        introduce_keepers(diagnosis, &remains, "Its tensors, ", ", would not all go with it. They are also held by ");
    vec_free(&parameters);
}
