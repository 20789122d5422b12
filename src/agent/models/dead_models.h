/* Follows the weights of dead models in the ledger, and decides when they are worth a snapshot. All of it needs the
 * lock. Private to this folder. */
#ifndef STANCH_AGENT_MODELS_DEAD_MODELS_H
#define STANCH_AGENT_MODELS_DEAD_MODELS_H

#include "agent/models/models.h"

/* A module has died. Deaths are one model until the job goes on. Returns false if there is no room for more. */
bool dead_models_see_death(bool in_function);
/* A parameter of that module, which may outlive it. */
void dead_models_add_weight(uintptr_t module, uintptr_t tensor);

/* `owned` has the TensorImpls that live modules have, which are not left behind. */
void dead_models_forget(const struct map *owned);
bool dead_models_need_snapshot(bool is_exit);
void dead_models_see_snapshot(bool is_exit);

#endif
