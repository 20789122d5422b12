#include "foreign/cpython/cpython.h"

#include "agent/peak/peak_watch.h"

#include "base/text.h"
#include "foreign/glibc/glibc.h"
#include "record/facts.h"

static enum { NOT_TRIED, WORKS, FAILED } state;
static char problem[256];

static void see_use(uintptr_t data, enum torch_use use) {
    peak_watch_see_use(data, use == USE_OF_ADDRESS ? ADDRESS_TAKEN : use == USE_IN_GRAPH ? USED_BY_COMPILED_CODE : 0);
}

static bool calibrate(void) {
    byte_vec source = {0};
    mappings memory = {0};
    bool undisturbed = true;
    TEXT_SET(problem, "could not read _operators.py or /proc/self/maps");
    if (agent_read_probe("_operators.py", &source, &memory)) {
        struct probe probe = {(const char *)source.items, &memory, NULL};
        undisturbed = torch_uses_calibrate(&probe, &agent.torch, see_use, problem, sizeof(problem));
    }
    state = problem[0] ? FAILED : WORKS;
    vec_free(&source);
    vec_free(&memory);
    return undisturbed;
}

bool tensor_uses_look(void) {
    static bool is_on;
    if (is_on == agent.explains_peak) return true;
    /* A thread that has the loader may be waiting for the GIL. */
    if (state == NOT_TRIED) {
        if (!loader_hold(LOADER_ALL)) return true;
        torch_uses_find_functions();
        loader_release(LOADER_ALL);
    }
    is_on = agent.explains_peak;
    bool undisturbed = state != NOT_TRIED || calibrate();
    if (state == WORKS) torch_uses_listen(is_on);
    if (is_on) recording_set_fact(FACT_USES, state == WORKS ? USES_SEEN : problem);
    return undisturbed;
}
