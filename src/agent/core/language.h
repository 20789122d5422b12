/* What the agent asks of the language that the job is written in. Two agents are built from the rest: one with
 * src/agent/python, and one with src/agent/bare for a program with no Python. Each folder also has its own of what
 * stacks.h, turns.h, pooled.h and safe_point.h declare. */
#ifndef STANCH_AGENT_CORE_LANGUAGE_H
#define STANCH_AGENT_CORE_LANGUAGE_H

#include "agent/contract.h"
#include "foreign/torch/torch.h"

/* Called once, when the agent's tables are ready and before its hooks are in. */
void language_start(const struct agent_contract *contract);
/* Called after stanch_step(), outside the lock. */
void language_after_step(void);
/* Whether its heap can be read at all. */
bool language_is_running(void);
/* Whether the child of a fork that this thread is about to make will go on in the interpreter. */
bool language_child_will_run(void);
/* Whether the collector runs by itself, and no object is frozen out of its reach. */
bool language_collector_is_armed(void);
/* The size of the pool of small objects that starts at this readable page, or 0. */
size_t language_pool_at(uintptr_t page);
/* Not complete until calibration has succeeded. */
const struct torch_layout *language_torch_layout(void);

#endif
