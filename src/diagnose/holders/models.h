/* Knows PyTorch's modules, optimizers and parameters on the graph, by their attributes. A parameter is its TensorImpl.
 */
#ifndef STANCH_DIAGNOSE_HOLDERS_MODELS_H
#define STANCH_DIAGNOSE_HOLDERS_MODELS_H

#include "diagnose/finding.h"
#include "diagnose/holders/analysis.h"

/* 0 if it has none of that name. */
node_id models_attribute(const struct graph *graph, node_id object, const char *name);
bool models_is_module(const struct graph *graph, node_id id);
bool models_is_optimizer(const struct graph *graph, node_id id);
bool models_is_parameter(const struct graph *graph, node_id id);
/* Those of its submodules too, and their buffers. */
void models_list_parameters(const struct graph *graph, node_id module, id_vec *out);
/* Takes out those that some module still has, or shares its data with. If each of the rest has a name of its own, they
 * are meant to stand alone, and go too. */
void models_keep_orphans(const struct graph *graph, id_vec *parameters);
/* Takes out those with no gradient, optimizer or autograd node, such as a frozen teacher's or a running average. */
void models_keep_trained(const struct graph *graph, id_vec *parameters);
/* The tensor's gradient, or 0. */
node_id models_gradient(const struct graph *graph, node_id parameter);

struct model_memory {
    id_vec buffers; /* each once */
    double bytes[SHARE_COUNT];
};

/* The data of the parameters, of their gradients, and of what optimizers keep for them. */
void models_find_memory(const struct graph *graph, const id_vec *parameters, struct model_memory *out);

#endif
