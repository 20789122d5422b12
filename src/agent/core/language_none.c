/* A program with no Python has no collector, no pools of small objects, and no PyTorch that could be calibrated. */
#include "agent/core/language.h"

#include "agent/core/agent.h"
#include "agent/snapshot/urgent_snapshots.h"
#include "agent/alloc/pymalloc.h"
#include "agent/core/safe_point.h"
#include "record/facts.h"

void language_start(const struct agent_contract *contract) {
    agent_set_fact(FACT_NO_PYTHON, contract->marked ? MARKED : UNMARKED);
    urgent_snapshots_listen();
}

void language_after_step(void) { safe_point_serve(); }

bool language_is_running(void) { return true; }

bool language_child_will_run(void) { return false; }

bool language_collector_is_armed(void) { return false; }

const struct torch_layout *language_torch_layout(void) {
    static const struct torch_layout none;
    return &none;
}

bool pymalloc_window_is_open(void) { return false; }

uint64_t pymalloc_events(void) { return 0; }

size_t language_pool_at(uintptr_t page) {
    (void)page;
    return 0;
}
