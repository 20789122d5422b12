/* Infers steps from the stacks of a job's allocations alone: it sets no hook in PyTorch and no trace function. */
#ifndef STANCH_AGENT_STEPS_TURNS_H
#define STANCH_AGENT_STEPS_TURNS_H

#include "agent/core/call_stack.h"
#include "agent/core/recording.h"

/* The loop with this identity, made if it is new. NULL if there are too many. Needs the lock. One that `suspends` is in
 * a generator or a coroutine, which its thread may leave and come back to. */
struct loop *turns_loop(uint64_t identity, struct clock clock, bool suspends);
uint32_t turns_clock(const struct loop *loop);
/* Called for an allocation. Ticks the clock of every loop or optimizer that has begun a new turn. Returns whether the
 * stack has settled, so that the calls for small blocks can be left out until it changes. */
bool turns_observe(struct stack *stack, size_t size, bool pooled);
/* The same answer for Python's small objects, after that call. */
bool turns_have_settled_for_objects(const struct stack *stack);
/* Called for an allocation with no frame, on a thread that had some. */
void turns_see_no_frame(void);
/* Small objects are no longer tracked, so a loop may need a weaker sign of its turns from now on. */
void turns_expect_fewer_events(void);
/* Forgets where each loop was, for a new record. */
void turns_restart(void);

#endif
