#ifndef STANCH_AGENT_STACK_BUILDER_H
#define STANCH_AGENT_STACK_BUILDER_H

#include "agent/stacks.h"

/* Fills in a new stack from the calling thread's frames, and adds its two sites to the timeline. Needs the lock. */
void stack_builder_describe(python_frame *top, struct stack *out);

#endif
