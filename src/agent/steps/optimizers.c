#include "agent/steps/optimizers.h"

#include "agent/core/language.h"
#include "agent/steps/clocks.h"

enum { MOST_OPTIMIZERS = 1024 };

/* Those that have stepped in this turn. Threads share it without a lock, which can miscount and do no other harm. */
static struct {
    const void *optimizer;
    uint64_t caller;
} stepped[MOST_OPTIMIZERS];
static size_t stepped_count;
static bool made_one;

/* A turn begins when an optimizer steps again, or when a place steps again with one that has been made since. */
static APART void count_step(const struct stack *stack) {
    const void *optimizer = language_optimizer_at_work(stack);
    size_t count = RELAXED_GET(stepped_count);
    bool begins = count == 0 || count == MOST_OPTIMIZERS;
    for (size_t i = 0; i < count && !begins; i++) {
        begins = RELAXED_GET(stepped[i].optimizer) == optimizer ||
                 (RELAXED_GET(made_one) && RELAXED_GET(stepped[i].caller) == stack->optimizer_caller);
    }
    if (begins) {
        count = 0;
        RELAXED_SET(made_one, false);
    }
    RELAXED_SET(stepped[count].optimizer, optimizer);
    RELAXED_SET(stepped[count].caller, stack->optimizer_caller);
    RELAXED_SET(stepped_count, count + 1);
    if (begins) clocks_tick(CLOCK_OPTIMIZER, 1);
}

void optimizers_observe(const struct stack *stack, bool pooled) {
    if (!stack->optimizer_step) {
        this_thread.in_optimizer &= pooled;
        if (stack->calls_engine) RELAXED_ADD(recording.backward, 1);
        if (stack->makes_optimizer) RELAXED_SET(made_one, true);
    } else if (!this_thread.in_optimizer) {
        this_thread.in_optimizer = true;
        count_step(stack);
    }
}
