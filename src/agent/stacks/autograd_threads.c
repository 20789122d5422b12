#include "foreign/cpython/cpython.h"

#include "agent/stacks/autograd_threads.h"

struct stack *backward_caller;

void autograd_threads_see_device(void) {
    if (this_thread.serves_backward || !RELAXED_GET(backward_caller)) return;
    const PyThreadState *thread = cpython_this_thread();
    if (thread && cpython_top_frame(thread)) return;
    this_thread.serves_backward = true;
    this_thread.frame = NULL;
}
