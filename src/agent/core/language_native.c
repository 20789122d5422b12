/* A program with no Python has no collector, no pools of small objects, and no bytecodes to wait for. */
#include "agent/core/language.h"

#include "agent/core/safe_point.h"

bool language_is_running(void) { return true; }

bool language_child_will_run(void) { return false; }

bool language_collector_is_armed(void) { return false; }

uint64_t language_full_collections(void) { return 0; }

size_t language_pool_at(uintptr_t page) {
    (void)page;
    return 0;
}

bool language_call_on_own_thread(int (*function)(void *)) {
    (void)function;
    return true;
}

bool language_call_soon(int (*function)(void *)) {
    (void)function;
    return false;
}

void language_after_step(void) { safe_point_serve(); }
