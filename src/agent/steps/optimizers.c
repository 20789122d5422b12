#include "agent/steps/optimizers.h"

#include "agent/steps/clocks.h"
#include "base/text.h"

enum { MOST_OPTIMIZERS = 1024 };

/* Those that have stepped in this turn. Threads share it without a lock, which can miscount and do no other harm. */
static struct {
    const void *optimizer;
    uint64_t caller;
} stepped[MOST_OPTIMIZERS];
static size_t stepped_count;
static bool made_one;

/* PyTorch wraps the step of every optimizer, the user's own included, in a function of optimizer.py. */
enum optimizer_part optimizers_part_of(const char *file, const char *function) {
    if (!strstr(file, "/torch/optim/") || text_ends_with(file, "/lr_scheduler.py") ||
        text_ends_with(file, "/swa_utils.py"))
        return OPTIMIZER_NONE;
    if (text_equal(function, "__init__")) return OPTIMIZER_MAKING;
    bool steps =
        text_equal(function, "step") || (text_equal(function, "wrapper") && text_ends_with(file, "/optimizer.py"));
    return steps ? OPTIMIZER_STEP : OPTIMIZER_NONE;
}

static const void *optimizer_at_work(const struct stack *stack) {
    const PyThreadState *thread = cpython_this_thread();
    const void *optimizer = NULL;
    for (python_frame *frame = thread ? cpython_top_frame(thread) : NULL; frame; frame = cpython_caller(frame)) {
        if (cpython_frame_code(frame) == stack->optimizer_step) optimizer = cpython_frame_self(frame);
    }
    return optimizer;
}

/* A turn begins when an optimizer steps again, or when a place steps again with one that has been made since. */
static APART void count_step(const struct stack *stack) {
    const void *optimizer = optimizer_at_work(stack);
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
        if (stack->makes_optimizer) RELAXED_SET(made_one, true);
    } else if (!this_thread.in_optimizer) {
        this_thread.in_optimizer = true;
        count_step(stack);
    }
}
