#include "diagnose/holders/models.h"

static bool is_labelled(const struct graph *graph, const struct edge *edge, const char *label) {
    return edge->label && text_equal(graph_name(graph, edge->label), label);
}

node_id models_attribute(const struct graph *graph, node_id object, const char *name) {
    graph_each_edge(edge, graph, object) {
        if (is_labelled(graph, edge, name)) return edge->to;
        if (graph_node(graph, edge->to)->role != ROLE_PLUMBING) continue;
        graph_each_edge(item, graph, edge->to) {
            if (is_labelled(graph, item, name)) return item->to;
        }
    }
    return 0;
}

bool models_is_module(const struct graph *graph, node_id id) {
    return graph_node(graph, id)->role == ROLE_OBJECT && models_attribute(graph, id, "_parameters");
}

bool models_is_optimizer(const struct graph *graph, node_id id) {
    return graph_node(graph, id)->role == ROLE_OBJECT && models_attribute(graph, id, "param_groups");
}

bool models_is_parameter(const struct graph *graph, node_id id) {
    const struct node *node = graph_node(graph, analysis_half_of(graph, id, true));
    return node->role == ROLE_TENSOR && text_ends_with(graph_name(graph, node->type), "Parameter");
}

node_id models_gradient(const struct graph *graph, node_id parameter) {
    return models_attribute(graph, parameter, "grad");
}

static void add_tensors(const struct graph *graph, node_id table, id_vec *out) {
    graph_each_edge(edge, graph, table) {
        if (graph_node(graph, edge->to)->role == ROLE_TENSOR) vec_push(out, analysis_half_of(graph, edge->to, false));
    }
}

void models_list_parameters(const struct graph *graph, node_id module, id_vec *out) {
    struct map seen = {0};
    id_vec modules = {0};
    for (vec_push(&modules, module); modules.count;) {
        node_id id = vec_pop(&modules);
        if ((*map_slot(&seen, id))++) continue;
        add_tensors(graph, models_attribute(graph, id, "_parameters"), out);
        add_tensors(graph, models_attribute(graph, id, "_buffers"), out);
        node_id children = models_attribute(graph, id, "_modules");
        graph_each_edge(edge, graph, children) {
            if (models_is_module(graph, edge->to)) vec_push(&modules, edge->to);
        }
    }
    vec_free(&modules);
    map_free(&seen);
}

static node_id data_of(const struct graph *graph, node_id tensor) {
    node_id storage = tensor ? analysis_part_of(graph, analysis_half_of(graph, tensor, false), ROLE_STORAGE) : 0;
    return storage ? analysis_part_of(graph, storage, ROLE_BUFFER) : 0;
}

/* A variable or an attribute, and not an item or a field of PyTorch's own. */
static bool is_name(const struct graph *graph, const struct edge *edge) {
    const struct node *source = graph_node(graph, edge->from);
    return edge->label && edge->strength == EDGE_OWNING &&
           (source->role == ROLE_ROOT || source->role == ROLE_OBJECT ||
            (source->role == ROLE_PLUMBING && (source->flags & NODE_PYTHON)));
}

/* A ScriptModule has its attributes in an array of a C++ object. */
static void add_scripted(const struct graph *graph, id_vec *out) {
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const struct node *node = graph_node(graph, id);
        if (node->role != ROLE_NATIVE || !text_ends_with(graph_name(graph, node->type), "6ivalue6ObjectE")) continue;
        graph_each_edge(edge, graph, id) add_tensors(graph, edge->to, out);
    }
}

/* Takes out those that are in `others`, or share their data with one. */
static void subtract(const struct graph *graph, id_vec *tensors, const id_vec *others) {
    struct map is_other = {0};
    vec_each(const node_id, id, others) {
        *map_slot(&is_other, *id) = 1;
        if (data_of(graph, *id)) *map_slot(&is_other, data_of(graph, *id)) = 1;
    }
    size_t count = 0;
    vec_each(const node_id, id, tensors) {
        if (!map_get(&is_other, *id) && !map_get(&is_other, data_of(graph, *id))) tensors->items[count++] = *id;
    }
    tensors->count = count;
    map_free(&is_other);
}

void models_keep_orphans(const struct graph *graph, id_vec *parameters) {
    id_vec owned = {0};
    id_vec named = {0};
    id_vec unnamed = {0};
    add_scripted(graph, &owned);
    vec_each(const struct edge, edge, &graph->edges) {
        if (!edge->label) continue;
        if (is_labelled(graph, edge, "_parameters") || is_labelled(graph, edge, "_buffers"))
            add_tensors(graph, edge->to, &owned);
        if (is_name(graph, edge) && models_is_parameter(graph, edge->to))
            vec_push(&named, analysis_half_of(graph, edge->to, false));
    }
    subtract(graph, parameters, &owned);
    vec_copy(&unnamed, parameters);
    subtract(graph, &unnamed, &named);
    if (!unnamed.count) parameters->count = 0;
    vec_free(&owned);
    vec_free(&named);
    vec_free(&unnamed);
}

void models_keep_trained(const struct graph *graph, id_vec *parameters) {
    id_vec trained = {0};
    id_vec frozen = {0};
    vec_each(const struct edge, edge, &graph->edges) {
        if (graph_node(graph, edge->from)->role == ROLE_AUTOGRAD && graph_node(graph, edge->to)->role == ROLE_TENSOR)
            vec_push(&trained, edge->to);
    }
    vec_each(const struct edge, edge, &graph->edges) {
        if (!is_labelled(graph, edge, "param_groups")) continue;
        graph_each_edge(group, graph, edge->to)
            add_tensors(graph, models_attribute(graph, group->to, "params"), &trained);
    }
    vec_each(const node_id, id, parameters) {
        if (!models_gradient(graph, *id)) vec_push(&frozen, *id);
    }
    subtract(graph, &frozen, &trained);
    subtract(graph, parameters, &frozen);
    vec_free(&trained);
    vec_free(&frozen);
}

struct census {
    const struct graph *graph;
    struct map seen;
    struct model_memory *out;
};

static void count_tensor(struct census *census, node_id tensor, enum share share) {
    node_id data = data_of(census->graph, tensor);
    if (!data || (*map_slot(&census->seen, data))++) return;
    vec_push(&census->out->buffers, data);
    census->out->bytes[share] += (double)graph_node(census->graph, data)->size;
}

/* A dictionary reports each value just before its key. */
static void count_state(struct census *census, const struct map *is_parameter) {
    const struct graph *graph = census->graph;
    for (size_t i = 1; i < graph->edges.count; i++) {
        const struct edge *key = &graph->edges.items[i];
        const struct edge *value = key - 1;
        if (!(key->flags & EDGE_KEY) || value->from != key->from || !map_get(is_parameter, key->to) ||
            graph_node(graph, value->to)->role != ROLE_CONTAINER)
            continue;
        graph_each_edge(item, graph, value->to) {
            if (graph_node(graph, item->to)->role == ROLE_TENSOR) count_tensor(census, item->to, SHARE_OPTIMIZER);
        }
    }
}

void models_find_memory(const struct graph *graph, const id_vec *parameters, struct model_memory *out) {
    *out = (struct model_memory){0};
    struct census census = {.graph = graph, .out = out};
    struct map is_parameter = {0};
    vec_each(const node_id, id, parameters) {
        *map_slot(&is_parameter, analysis_half_of(graph, *id, true)) = 1;
        count_tensor(&census, *id, SHARE_PARAMETERS);
        count_tensor(&census, models_gradient(graph, *id), SHARE_GRADIENTS);
    }
    count_state(&census, &is_parameter);
    map_free(&is_parameter);
    map_free(&census.seen);
}
