/* Notices a model that is gone while its weights are not, and takes the snapshot that shows who holds them.
 *
 * This folder knows modules by weak references and weights by the ledger, so it keeps neither alive. It acts only in
 * MODE_JOB. */
#ifndef STANCH_AGENT_MODELS_MODELS_H
#define STANCH_AGENT_MODELS_MODELS_H

#include "agent/core/call_stack.h"
#include "agent/core/recording.h"

static inline unsigned models_awaited_signs(const struct stack *stack) {
    return (stack->model_signs | MODEL_SIGN_ANY) & (RELAXED_GET(recording.models.awaited_signs) | MODEL_SIGN_MADE);
}

APART void models_see_signs(const struct stack *stack, size_t size);

/* For a hook, after the allocation has been added to the job's work. */
static inline void models_see_allocation(const struct stack *stack, size_t size) {
    if (UNLIKELY(models_awaited_signs(stack))) models_see_signs(stack, size);
}

/* The rest is only for Python, and needs the GIL. This does what a safe point's set of enum want asks of this folder.
 */
void models_serve(unsigned wants);
/* Whether a weak reference is one of this folder's, which never hand out their object. */
bool models_own_reference(const void *reference);

#endif
