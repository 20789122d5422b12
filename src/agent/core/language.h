/* What the agent asks of the language that the job is written in. Two agents are built: one with the files that end in
 * _python, and one with those that end in _native, for a program with no Python. */
#ifndef STANCH_AGENT_CORE_LANGUAGE_H
#define STANCH_AGENT_CORE_LANGUAGE_H

#include <stddef.h>

#include "agent/core/call_stack.h"

/* Whether its heap can be read at all. */
bool language_is_running(void);
/* Whether the child of a fork that this thread is about to make will go on in the interpreter. */
bool language_child_will_run(void);
/* Whether the collector runs by itself, and no object is frozen out of its reach. */
bool language_collector_is_armed(void);
/* How many full collections have ended. Needs no GIL. */
uint64_t language_full_collections(void);
/* The size of the pool of small objects that starts at this readable page, or 0. */
size_t language_pool_at(uintptr_t page);

/* Has the function called between two bytecodes. The second returns false if the interpreter's queue is full, and is
 * for when the first has returned false. With no interpreter on this thread, the first does nothing, and succeeds. */
bool language_call_on_own_thread(int (*function)(void *));
bool language_call_soon(int (*function)(void *));
/* Called after stanch_step(), outside the lock. */
void language_after_step(void);

/* Only for Python. These are about the calling thread, whose stack this is. The first is a number that changes when the
 * iterator of its loop with this index advances, or 0. */
uint64_t language_iterator_state(const struct stack *stack, size_t loop);
/* The frame of the coroutine that has that loop; NULL while the coroutine is still being made. */
const void *language_coroutine_of(const struct stack *stack, size_t loop);
bool language_handles_exception(void);
const void *language_optimizer_at_work(const struct stack *stack);

#endif
