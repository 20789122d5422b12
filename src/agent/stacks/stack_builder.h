/* The slow half: describes a stack that has not been seen before. All of it needs the lock. */
#ifndef STANCH_AGENT_STACKS_STACK_BUILDER_H
#define STANCH_AGENT_STACKS_STACK_BUILDER_H

#include "foreign/cpython/cpython.h"

#include "agent/core/call_stack.h"

/* `under` is the site of a backward pass that this thread works for, or 0. An abridged stack keeps only its loops, its
 * innermost frame and the innermost of the user's. Returns a hash of what is kept. */
uint64_t stack_builder_read(python_frame *top, uint32_t under, bool abridges);
/* The same for a stack of no more than so many innermost frames, with no loops. */
void stack_builder_read_innermost(python_frame *top, size_t depth);
/* Makes the stack that was read last. */
void stack_builder_finish(struct stack *out);

#endif
