#include "agent/snapshot/snapshot.h"

#include "agent/process/gauges.h"
#include "foreign/glibc/loader_locks.h"
#include "agent/core/safe_point.h"
#include "base/elf.h"
#include "record/facts.h"

static unsigned wanted;
static bool running;
static bool snapshot_is_owed;

void safe_point_request(enum want want) { __atomic_fetch_or(&wanted, want, __ATOMIC_RELAXED); }

void safe_point_restart(void) {
    wanted = 0;
    running = snapshot_is_owed = false;
}

/* Such programs mostly have the runtime linked in, where no hook reaches it. */
__attribute__((destructor)) static void note_devices(void) {
    if (!loader_hold(LOADER_LIST)) return;
    if (elf_is_loaded("libcuda.so")) agent_set_fact(FACT_UNSEEN_DEVICE, "CUDA with no Python");
    if (elf_is_loaded("libamdhip")) agent_set_fact(FACT_UNSEEN_DEVICE, "ROCm");
    loader_release(LOADER_LIST);
}

static __attribute__((noinline)) void serve(void) {
    /* A register may have the only pointer to a block. */
    __builtin_unwind_init();
    unsigned wants = __atomic_exchange_n(&wanted, 0, __ATOMIC_RELAXED);
    note_devices();
    snapshot_reap();
    if (wants & WANT_GAUGES) gauges_read();
    if ((wants & WANT_SNAPSHOT) || snapshot_is_owed)
        snapshot_is_owed = !snapshot_take(FOR_LEAK, (struct failed_allocation){0});
    __atomic_store_n(&running, false, __ATOMIC_RELEASE);
}

int safe_point_serve(void) {
    if (RELAXED_GET(wanted) && !__atomic_exchange_n(&running, true, __ATOMIC_ACQUIRE)) serve();
    return 0;
}
