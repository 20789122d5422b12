#include "foreign/cpython/cpython.h"

#include "agent/core/language.h"
#include "base/text.h"

/* The caller may not have the GIL. */
void language_after_step(void) {}

bool language_is_running(void) { return Py_IsInitialized(); }

/* The subprocess module's child runs no Python before it calls exec. */
bool language_child_will_run(void) {
    const PyThreadState *thread = cpython_this_thread();
    const python_frame *frame = thread ? cpython_top_frame(thread) : NULL;
    const PyCodeObject *code = frame ? cpython_frame_code(frame) : NULL;
    char function[32] = "";
    if (code) cpython_text(code->co_name, function, sizeof(function));
    return code && PyGILState_Check() && !text_equal(function, "_execute_child") &&
           !text_equal(function, "spawnv_passfds");
}

bool language_collector_is_armed(void) { return cpython_collector_is_armed(); }

uint64_t language_full_collections(void) { return cpython_full_collections(); }

size_t language_pool_at(uintptr_t page) { return cpython_pool_at(page); }

bool language_call_on_own_thread(int (*function)(void *)) {
    PyThreadState *thread = cpython_this_thread();
    return !thread || cpython_call_on_own_thread(thread, function);
}

bool language_call_soon(int (*function)(void *)) {
    PyThreadState *thread = cpython_this_thread();
    return thread && cpython_call_soon(thread, function);
}

/* The frames are checked against the stack, which for a small block may be that of an earlier caller. */
static const python_frame *frame_of(const struct stack *stack, size_t loop) {
    const PyThreadState *thread = cpython_this_thread();
    const struct token *own = &stack->tokens[stack->loops[loop].token];
    while (own->is_loop && own + 1 < stack->tokens + stack->token_count) own++;
    uint8_t depth = stack->loops[loop].depth;
    for (python_frame *frame = thread ? cpython_top_frame(thread) : NULL; frame; frame = cpython_caller(frame)) {
        const PyCodeObject *code = cpython_frame_code(frame);
        if (!code || depth--) continue;
        return code == own->code && cpython_frame_offset(frame, code) == own->offset ? frame : NULL;
    }
    return NULL;
}

uint64_t language_iterator_state(const struct stack *stack, size_t loop) {
    const python_frame *frame = frame_of(stack, loop);
    return frame ? cpython_iterator_state(frame, stack->loops[loop].iterators) : 0;
}

const void *language_coroutine_of(const struct stack *stack, size_t loop) {
    const python_frame *frame = frame_of(stack, loop);
    return frame && !cpython_frame_is_threads(frame) ? frame : NULL;
}

bool language_handles_exception(void) {
    const PyThreadState *thread = cpython_this_thread();
    return thread && thread->exc_info->exc_value && thread->exc_info->exc_value != Py_None;
}

const void *language_optimizer_at_work(const struct stack *stack) {
    const PyThreadState *thread = cpython_this_thread();
    const void *optimizer = NULL;
    for (python_frame *frame = thread ? cpython_top_frame(thread) : NULL; frame; frame = cpython_caller(frame)) {
        if (cpython_frame_code(frame) == stack->optimizer_step) optimizer = cpython_frame_self(frame);
    }
    return optimizer;
}
