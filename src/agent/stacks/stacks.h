/* The calling thread's stack: Python's, taken without the GIL, or in a program with no Python the native one. Each
 * distinct stack is described once and lives for good.
 *
 * This folder reads only the calling thread's own frames, inside a hook, and runs no Python code. */
#ifndef STANCH_AGENT_STACKS_STACKS_H
#define STANCH_AGENT_STACKS_STACKS_H

#include "agent/core/call_stack.h"
#include "agent/core/recording.h"

/* Needs the lock. */
void stacks_start(void);
/* For a block of this size. A small block trusts the innermost frame to tell whether the stack has changed. */
struct stack *stacks_current(size_t size);
/* Only for Python. What a script of Stanch's allocates counts as an import, and so as no turn or work of the job's. */
void stacks_run_own_script(bool begins);
/* Likewise. For when fewer allocations are seen, so that a move between two of them is easier to miss. */
void stacks_doubt_all(void);
/* Likewise, with the GIL. The callers of the running function stay as they are for as long as it runs, so they are read
 * once. It must unpin them before it returns. */
void stacks_pin_callers(bool pins);
/* Whether that is sure to give this stack again for a small block. `stack` may be NULL. */
bool stacks_is_current(const struct stack *stack);
/* For a thread that has settled: whether its innermost frame, or the call of backward that it serves, is the same. */
bool stacks_has_not_moved(void);

#endif
