/* The cyclic collector's state and its lists. */
#include "foreign/cpython/internals.h"

static struct _gc_runtime_state *collector(void) { return &PyInterpreterState_Main()->gc; }

const int *cpython_collecting_flag(void) { return &collector()->collecting; }

/* From 3.15 each generation has a ring of its latest figures, which is freed as Python finalizes. */
uint64_t cpython_full_collections(void) {
    const PyInterpreterState *interpreter = PyInterpreterState_Main();
    if (!interpreter) return 0;
#if PY_VERSION_HEX >= 0x030F0000
    if (!interpreter->gc.generation_stats || cpython_is_finalizing()) return 0;
    const struct gc_old_stats_buffer *ring = &interpreter->gc.generation_stats->old[1];
    const struct gc_generation_stats *figures =
        &ring->items[(uint8_t)__atomic_load_n(&ring->index, __ATOMIC_RELAXED) % GC_OLD_STATS_SIZE];
#else
    const struct gc_generation_stats *figures = &interpreter->gc.generation_stats[NUM_GENERATIONS - 1];
#endif
    return (uint64_t)__atomic_load_n(&figures->collections, __ATOMIC_RELAXED);
}

void cpython_abandon_collection(void) { collector()->collecting = 0; }

bool cpython_allow_collections(bool allowed) {
    bool before = collector()->enabled;
    collector()->enabled = allowed;
    return before;
}

enum { FROZEN_BY_THE_JOB = 4096 };

static PyGC_Head *next_link(const PyGC_Head *link) { return (PyGC_Head *)(link->_gc_next & ~(uintptr_t)3); }

/* The lists of the three generations, then the permanent one. */
static PyGC_Head *collector_list(int index) {
    struct _gc_runtime_state *state = collector();
    if (index == NUM_GENERATIONS) return &state->permanent_generation.head;
#if PY_VERSION_HEX >= 0x030E0000
    /* Patch releases name the generations differently, but keep them just before the permanent one. */
    size_t first =
        offsetof(struct _gc_runtime_state, permanent_generation) - NUM_GENERATIONS * sizeof(struct gc_generation);
    return &((struct gc_generation *)((char *)state + first))[index].head;
#else
    return &state->generations[index].head;
#endif
}

bool cpython_collector_is_armed(void) {
    const PyGC_Head *frozen = collector_list(NUM_GENERATIONS);
    size_t count = 0;
    /* Python itself freezes a few hundred immortal objects. */
    for (const PyGC_Head *link = frozen; count < FROZEN_BY_THE_JOB && next_link(link) != frozen; link = next_link(link))
        count++;
    return collector()->enabled && count < FROZEN_BY_THE_JOB;
}

bool collector_matches_headers(void) {
#if PY_VERSION_HEX < 0x030E0000 || PY_VERSION_HEX >= 0x030F0000
    if (collector()->generation0 != collector_list(0)) return false;
#endif
    return collector()->garbage && (unsigned)collector()->enabled <= 1;
}

void cpython_each_tracked(void (*visit)(void *context, PyObject *object, bool frozen), void *context) {
    for (int index = 0; index <= NUM_GENERATIONS; index++) {
        PyGC_Head *list = collector_list(index);
        for (PyGC_Head *link = list; (link = next_link(link)) != list;) {
            __builtin_prefetch(next_link(link));
            visit(context, (PyObject *)(link + 1), index == NUM_GENERATIONS);
        }
    }
}

bool cpython_is_linked(const PyObject *object, bool (*readable)(uintptr_t address, size_t size)) {
    const PyGC_Head *link = (const PyGC_Head *)object - 1;
    const PyGC_Head *next = readable((uintptr_t)link, sizeof(*link)) ? next_link(link) : NULL;
    return next && (uintptr_t)next % sizeof(void *) == 0 && readable((uintptr_t)next, sizeof(*next)) &&
           (next->_gc_prev & ~(uintptr_t)3) == (uintptr_t)link;
}
