/* Counts optimizer steps from the stacks of the job's allocations. Several optimizers in one turn count once. */
#ifndef STANCH_AGENT_STEPS_OPTIMIZERS_H
#define STANCH_AGENT_STEPS_OPTIMIZERS_H

#include "agent/stacks/stacks.h"

enum optimizer_part { OPTIMIZER_NONE, OPTIMIZER_MAKING, OPTIMIZER_STEP };

enum optimizer_part optimizers_part_of(const char *file, const char *function);
/* Called for each allocation. */
void optimizers_observe(const struct stack *stack, bool pooled);

#endif
