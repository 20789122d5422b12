/* Counts optimizer steps from the stacks of the job's allocations. Several optimizers in one turn count once. */
#ifndef STANCH_AGENT_STEPS_OPTIMIZERS_H
#define STANCH_AGENT_STEPS_OPTIMIZERS_H

#include "agent/core/call_stack.h"
#include "agent/core/recording.h"

/* Called for each allocation. */
void optimizers_observe(const struct stack *stack, bool pooled);

#endif
