#ifndef STANCH_AGENT_STACKS_STACK_BUILDER_H
#define STANCH_AGENT_STACKS_STACK_BUILDER_H

#include "foreign/cpython/cpython.h"

#include "agent/stacks/stacks.h"

/* Fills in a new stack from the calling thread's frames, and adds its two sites to the timeline. They follow those of
 * the site `under`, unless that is 0. Needs the lock. */
void stack_builder_describe(python_frame *top, uint32_t under, struct stack *out);

#endif
