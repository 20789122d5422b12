#include "agent/core/language.h"

#include "agent/core/agent.h"
#include "agent/alloc/pymalloc.h"
#include "agent/process/torch_import.h"
#include "base/text.h"

void language_start(const struct agent_contract *contract) {
    (void)contract;
    agent.contains = getenv(CONTAIN_VARIABLE) != NULL;
    pymalloc_watch_arenas();
}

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

const struct torch_layout *language_torch_layout(void) { return torch_import_layout(); }

size_t language_pool_at(uintptr_t page) { return cpython_pool_at(page); }
