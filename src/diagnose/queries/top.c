/* A retainer is what a namespace dominates directly. Those that the same set of the user's names leads to are one
 * entry, so the weights that a model shares with its optimizer count once, under both. */
#include "diagnose/queries/answer.h"

#include "base/hash.h"
#include "diagnose/holders/models.h"
#include "graph/dominators.h"
#include "trend/thresholds.h"

enum { MOST_NAMES = 2000 };

struct retainer {
    double bytes;
    double on_devices;
    double of_job; /* tensors' data, and what the job's own work was seen to allocate */
    double imported;
    uint64_t names; /* a hash of the set of those that lead to it; 0 for none */
    node_id node;
    node_id top;      /* the retainer that it is a part of; 0 for a namespace */
    node_id heaviest; /* of those that it dominates directly */
    uint32_t count;   /* of the retainers in its entry */
    bool is_users;    /* of a namespace */
    bool is_librarys; /* some library's module names it */
};

/* From one retainer to another. */
struct link {
    node_id to;
    uint32_t next; /* an index plus one */
};

struct survey {
    const struct analysis *analysis;
    struct dominators dominators;
    VEC(struct retainer) tree;
    VEC(struct link) links;
    id_vec first_link;
    id_vec names;        /* the edges that are the user's names */
    id_vec visitor;      /* for each retainer, the latest of them to lead to it, plus one */
    struct map leads_to; /* the set of the pairs of a name and a hash of a set that has it */
};

static bool is_model_part(const struct graph *graph, node_id id) {
    return models_is_module(graph, id) || models_is_optimizer(graph, id);
}

static bool dominates_model_part(const struct survey *survey, node_id owner, node_id table) {
    const struct graph *graph = survey->analysis->graph;
    graph_each_edge(edge, graph, table) {
        node_id dominator = survey->dominators.parent.items[edge->to];
        if (edge->label && (dominator == owner || dominator == table) && is_model_part(graph, edge->to)) return true;
    }
    return false;
}

/* A trainer is one too, or its model and its optimizer would be one entry with all else that it has. */
static bool is_namespace(const struct survey *survey, node_id id) {
    const struct graph *graph = survey->analysis->graph;
    const struct node *node = graph_node(graph, id);
    if ((node->flags & NODE_ROOT) || ((node->flags & NODE_PYTHON) && node->role == ROLE_PLUMBING)) return true;
    if (node->role != ROLE_OBJECT || is_model_part(graph, id)) return false;
    graph_each_edge(edge, graph, id) {
        if (graph_node(graph, edge->to)->role == ROLE_PLUMBING && dominates_model_part(survey, id, edge->to))
            return true;
    }
    return dominates_model_part(survey, id, id);
}

static struct retainer weigh_alone(const struct analysis *analysis, node_id id) {
    const struct node *node = graph_node(analysis->graph, id);
    const struct timeline *timeline = analysis->timeline;
    double size = (double)node->size;
    bool is_seen = node->site >= SITE_FIRST_STACK && node->site < timeline->sites.count &&
                   !timeline->sites.items[node->site].older;
    return (struct retainer){.bytes = size,
                             .on_devices = timeline_space(timeline, node->site) >= SPACE_CUDA ? size : 0,
                             .of_job = is_seen || node->role == ROLE_BUFFER ? size : 0,
                             .imported = node->site == SITE_IMPORT ? size : 0,
                             .node = id,
                             .count = 1};
}

static void add_weight(struct retainer *to, const struct retainer *part) {
    to->bytes += part->bytes;
    to->on_devices += part->on_devices;
    to->of_job += part->of_job;
    to->imported += part->imported;
}

static void weigh(struct survey *survey) {
    const struct dominators *dominators = &survey->dominators;
    vec_resize(&survey->tree, survey->analysis->graph->nodes.count);
    struct retainer *tree = survey->tree.items;
    vec_each(const node_id, id, &dominators->order) {
        node_id above = tree[dominators->parent.items[*id]].top;
        tree[*id] = weigh_alone(survey->analysis, *id);
        tree[*id].top = above ? above : is_namespace(survey, *id) ? 0 : *id;
    }
    for (size_t i = dominators->order.count; i-- > 0;) {
        const struct retainer *child = &tree[dominators->order.items[i]];
        struct retainer *parent = &tree[dominators->parent.items[child->node]];
        add_weight(parent, child);
        if (!parent->heaviest || child->bytes > tree[parent->heaviest].bytes) parent->heaviest = child->node;
    }
}

/* IPython puts these, which lead to its shell, among the user's variables. */
static bool is_own_name(const struct graph *graph, const struct edge *edge) {
    const char *name = graph_name(graph, edge->label);
    return name[0] && !text_equal(name, "exit") && !text_equal(name, "quit") && !text_equal(name, "get_ipython");
}

static void link_edge(struct survey *survey, const struct edge *edge, bool is_of_module) {
    struct retainer *from = &survey->tree.items[edge->from];
    struct retainer *to = &survey->tree.items[edge->to];
    if (to->top != edge->to || from->top == to->top) return;
    if (from->top) {
        vec_push(&survey->links, (struct link){edge->to, survey->first_link.items[from->top]});
        survey->first_link.items[from->top] = (uint32_t)survey->links.count;
    } else if (from->is_users && is_own_name(survey->analysis->graph, edge) && survey->names.count < MOST_NAMES) {
        vec_push(&survey->names, (uint32_t)(edge - survey->analysis->graph->edges.items));
    }
    to->is_librarys |= !from->top && !from->is_users && is_of_module;
}

static void link_retainers(struct survey *survey) {
    const struct analysis *analysis = survey->analysis;
    const struct graph *graph = analysis->graph;
    vec_resize(&survey->first_link, graph->nodes.count);
    vec_each(const node_id, id, &analysis->paths.order) {
        const struct edge *way_in = paths_way_in(&analysis->paths, graph, *id);
        struct retainer *own = &survey->tree.items[*id];
        own->is_users = !own->top && (way_in ? survey->tree.items[way_in->from].is_users
                                             : (graph_node(graph, *id)->flags & NODE_USER) != 0);
        own->is_users &= !way_in || !(graph_node(graph, *id)->flags & NODE_ROOT);
        bool is_of_module = way_in && graph_node(graph, way_in->from)->role == ROLE_MODULE;
        graph_each_edge(edge, graph, *id) {
            if (counts_hold(&analysis->counts, graph, edge) == HOLD_CERTAIN) link_edge(survey, edge, is_of_module);
        }
    }
}

/* Lists what the name leads to. Every object leads to its class and so to half of its library, which is not the job's.
 */
static void follow_name(struct survey *survey, uint32_t name, id_vec *out) {
    const struct graph *graph = survey->analysis->graph;
    node_id start = graph->edges.items[survey->names.items[name]].to;
    out->count = 0;
    if (survey->tree.items[start].is_librarys) return;
    vec_push(out, start);
    survey->visitor.items[start] = name + 1;
    for (size_t i = 0; i < out->count; i++) {
        for (uint32_t link = survey->first_link.items[out->items[i]]; link; link = survey->links.items[link - 1].next) {
            node_id to = survey->links.items[link - 1].to;
            if (survey->visitor.items[to] == name + 1 || survey->tree.items[to].is_librarys ||
                graph_node(graph, to)->role == ROLE_CLASS)
                continue;
            survey->visitor.items[to] = name + 1;
            vec_push(out, to);
        }
    }
}

/* The sets are known only once every name has been followed, so it takes a second round to learn their members. */
static void find_sets(struct survey *survey) {
    id_vec reached = {0};
    for (int round = 0; round < 2; round++) {
        vec_resize(&survey->visitor, survey->tree.count);
        for (uint32_t name = 0; name < survey->names.count; name++) {
            follow_name(survey, name, &reached);
            vec_each(const node_id, id, &reached) {
                uint64_t *names = &survey->tree.items[*id].names;
                if (round == 0) *names = hash_pair(*names, name + 1);
                if (round == 1) *map_slot(&survey->leads_to, hash_pair(*names, name)) = 1;
            }
        }
        vec_free(&survey->visitor);
    }
    vec_free(&reached);
}

/* After a late start nothing was seen to be imported, and only its size tells a library's tables from its leak. */
static bool is_baseline(const struct survey *survey, const struct retainer *retainer) {
    enum fate fate = survey->analysis->fates.of_node.items[retainer->node];
    double unexplained = retainer->bytes - retainer->imported;
    if (fate != FATE_ALIVE)
        return unexplained * 2 < retainer->bytes ||
               (!fate_is_cycle(fate) && retainer->of_job <= 0 && unexplained < MIB);
    return !retainer->names && retainer->of_job < MIB && unexplained < LARGE_TOTAL;
}

typedef VEC(struct retainer) entries;

/* Dead sets from one line are one entry too, or a leak of cycles would fill the list. */
static void add_to_entry(const struct survey *survey, const struct retainer *retainer, struct map *by_sort,
                         entries *list) {
    const struct node *node = graph_node(survey->analysis->graph, retainer->node);
    enum fate fate = survey->analysis->fates.of_node.items[retainer->node];
    bool alone = fate == FATE_ALIVE || node->site < SITE_FIRST_STACK;
    uint64_t sort = alone ? retainer->node : hash_mix(hash_pair(node->site, node->type), fate);
    uint32_t *index = map_slot(by_sort, retainer->names ? retainer->names : sort);
    if (!*index || !list->items) {
        vec_push(list, *retainer);
        *index = (uint32_t)list->count;
        return;
    }
    struct retainer *entry = &list->items[*index - 1];
    if (retainer->bytes > survey->tree.items[entry->node].bytes) entry->node = retainer->node;
    add_weight(entry, retainer);
    entry->count += retainer->bytes >= KIB;
}

static bool is_heavier(const void *left, const void *right) {
    return ((const struct retainer *)left)->bytes > ((const struct retainer *)right)->bytes;
}

/* Goes down for as long as one object has nearly all of it, but not into a model or an optimizer. */
static node_id essence_of(const struct survey *survey, node_id id) {
    const struct graph *graph = survey->analysis->graph;
    const struct retainer *tree = survey->tree.items;
    double whole = tree[id].bytes;
    for (node_id next = tree[id].heaviest; next && tree[next].bytes >= 0.9 * whole && !is_model_part(graph, id);
         next = tree[next].heaviest) {
        const struct edge *edge = paths_way_in(&survey->analysis->paths, graph, next);
        if (edge && !analysis_is_inner_part(graph, edge) && graph_node(graph, next)->role != ROLE_AUTOGRAD) id = next;
    }
    return id;
}

static const char *role_of(const struct graph *graph, node_id id) {
    if (models_is_parameter(graph, id))
        return models_gradient(graph, analysis_half_of(graph, id, false)) ? "parameters and gradients, "
                                                                          : "parameters, ";
    return models_is_optimizer(graph, id) ? "optimizer state, " : models_is_module(graph, id) ? "a model, " : "";
}

/* "`model`", or "`trainer.model`". */
static void add_name(const struct analysis *analysis, const struct edge *name, text *out) {
    const struct edge *owner = paths_way_in(&analysis->paths, analysis->graph, name->from);
    if (owner && !owner->label) owner = paths_way_in(&analysis->paths, analysis->graph, owner->from);
    bool has_owner = owner && owner->label;
    text_add(out, "`%s%s%s`", has_owner ? graph_name(analysis->graph, owner->label) : "", has_owner ? "." : "",
             graph_name(analysis->graph, name->label));
}

static void add_title(struct diagnosis *diagnosis, const struct survey *survey, const struct retainer *entry,
                      node_id essence, struct finding *out) {
    const struct graph *graph = survey->analysis->graph;
    id_vec names = {0};
    for (uint32_t name = 0; entry->names && name < survey->names.count; name++) {
        if (map_get(&survey->leads_to, hash_pair(entry->names, name))) vec_push(&names, survey->names.items[name]);
    }
    text title = {0};
    text_add(&title, "%sheld %sby ", role_of(graph, essence), names.count > 1 ? "jointly " : "");
    for (size_t i = 0; i < names.count && i <= MOST_OTHER_HOLDERS; i++) {
        text_add(&title, "%s", i == 0 ? "" : i + 1 < names.count ? ", " : " and ");
        add_name(survey->analysis, &graph->edges.items[names.items[i]], &title);
    }
    if (names.count > MOST_OTHER_HOLDERS + 1) text_add(&title, " and %zu more", names.count - MOST_OTHER_HOLDERS - 1);
    if (names.count) finding_add_remark(out, names_add(&diagnosis->names, text_get(&title)));
    vec_free(&title);
    vec_free(&names);
}

static void list_entries(const struct survey *survey, entries *list, struct answer *out) {
    struct map by_sort = {0};
    vec_each(const node_id, id, &survey->dominators.order) {
        const struct retainer *retainer = &survey->tree.items[*id];
        if (retainer->top != *id) continue;
        if (is_baseline(survey, retainer)) {
            out->baseline += retainer->bytes;
        } else if (retainer->names || retainer->bytes >= KIB) {
            add_to_entry(survey, retainer, &by_sort, list);
        }
    }
    map_free(&by_sort);
    vec_sort(list, is_heavier);
}

void answer_top(struct diagnosis *diagnosis, const struct analysis *analysis, size_t count, struct answer *out) {
    struct survey survey = {.analysis = analysis};
    entries list = {0};
    dominators_find(analysis->graph, &analysis->counts, &analysis->paths, &survey.dominators);
    weigh(&survey);
    link_retainers(&survey);
    find_sets(&survey);
    *out = (struct answer){.live = survey.tree.items[0].bytes};
    list_entries(&survey, &list, out);
    for (size_t i = 0; i < count && i < list.count && list.items[i].bytes >= KIB; i++) {
        struct finding holder;
        node_id id = essence_of(&survey, list.items[i].node);
        answer_describe_holder(diagnosis, analysis, id, analysis->fates.of_node.items[id], &holder);
        add_title(diagnosis, &survey, &list.items[i], id, &holder);
        holder.bytes = list.items[i].bytes;
        holder.buffers = list.items[i].count;
        holder.space = list.items[i].on_devices * 2 > holder.bytes ? SPACE_CUDA : SPACE_HOST;
        vec_push(&out->holders, holder);
    }
    out->direct = out->holders.count;
    vec_free(&list);
    vec_free(&survey.tree);
    vec_free(&survey.links);
    vec_free(&survey.first_link);
    vec_free(&survey.names);
    map_free(&survey.leads_to);
    dominators_free(&survey.dominators);
}
