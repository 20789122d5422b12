/* What is done at an allocation or a step of a program with no Python. */
#include "agent/process/process.h"

#include "agent/books/gauges.h"
#include "agent/snapshot/snapshot.h"
#include "agent/snapshot/trend_review.h"
#include "agent/snapshot/urgent_snapshots.h"
#include "base/elf.h"
#include "foreign/cuda/cuda.h"
#include "foreign/glibc/glibc.h"
#include "record/facts.h"

/* Such programs mostly have the runtime linked in, where no hook reaches it. */
__attribute__((destructor)) static void note_devices(void) {
    if (!loader_hold(LOADER_LIST)) return;
    if (elf_is_loaded(CUDA_DRIVER_LIBRARY)) recording_set_fact(FACT_UNSEEN_DEVICE, "CUDA with no Python");
    if (elf_is_loaded("libamdhip")) recording_set_fact(FACT_UNSEEN_DEVICE, "ROCm");
    loader_release(LOADER_LIST);
}

/* Every allocation asks, so a snapshot that was put off waits for another request. */
static bool is_ready(unsigned wants) { return wants & ~(unsigned)WANT_SNAPSHOT; }

static __attribute__((noinline)) bool serve(unsigned wants) {
    /* A register may have the only pointer to a block. */
    __builtin_unwind_init();
    struct decision decision = trend_review_make((struct window){0});
    if (!decision.has_looked && !(wants & WANT_SNAPSHOT)) return true;
    note_devices();
    snapshot_reap();
    gauges_read(true);
    if ((decision.takes_snapshot || (wants & WANT_SNAPSHOT)) && !snapshot_take(FOR_LEAK, (struct failed_allocation){0}))
        safe_point_defer(WANT_SNAPSHOT);
    return true;
}

const struct safe_point_server process_safe_point_server = {is_ready, serve};

void process_meet_language(bool is_marked) {
    recording_set_fact(FACT_NO_PYTHON, is_marked ? MARKED : UNMARKED);
    urgent_snapshots_listen();
}
