/* On a GPU, autograd's engine runs backward in threads of its own, while the thread that called it waits. What those
 * threads allocate belongs to the line that called. */
#ifndef STANCH_AGENT_STACKS_AUTOGRAD_THREADS_H
#define STANCH_AGENT_STACKS_AUTOGRAD_THREADS_H

#include "agent/stacks/stacks.h"

/* The stack of the latest thread to have called the engine, for as long as that call lasts. */
extern struct stack *backward_caller;

/* Called whenever a thread's stack has changed. */
static inline void autograd_threads_see_stack(struct stack *stack) {
    if (this_thread.serves_backward || (stack->under_engine && !stack->calls_engine)) return;
    if (stack->calls_engine || this_thread.awaits_backward)
        __atomic_store_n(&backward_caller, stack->calls_engine ? stack : NULL, __ATOMIC_RELEASE);
    this_thread.awaits_backward = stack->calls_engine;
}

/* Called before a tensor is allocated on a device. Only the engine's threads do that with no frame of their own while
 * a call waits. */
void autograd_threads_see_device(void);

#endif
