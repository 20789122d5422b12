#include "agent/snapshot/snapshot.h"

#include <signal.h>

#include "agent/contract.h"
#include "agent/core/language.h"
#include "agent/ledger/ledger.h"
#include "agent/ledger/sites.h"
#include "agent/snapshot/urgent_snapshots.h"
#include "agent/stacks/stacks.h"
#include "agent/steps/clocks.h"
#include "agent/steps/turns.h"
#include "record/failure.h"

/* A search for the largest batch fails many times in a row. The first few get a snapshot, and then one now and then. */
enum { FAILURES_ALWAYS_TAKEN = 3, SECONDS_BETWEEN_FAILURES = 60 };

static bool listening;
static __typeof__(recording.urgent_snapshots) *const urgent = &recording.urgent_snapshots;

static void take(enum purpose purpose, struct failed_allocation failed) {
    if (listening && language_is_running() && clocks_sample_now()) snapshot_take(purpose, failed);
}

static void on_signal(int number, siginfo_t *information, void *context) {
    (void)number, (void)context;
    if (information->si_code != SI_QUEUE || information->si_value.sival_int != REQUEST_VALUE) return;
    if (this_thread.busy) {
        RELAXED_SET(urgent->request_waits, true);
    } else {
        take(FOR_REQUEST, (struct failed_allocation){0});
    }
}

void urgent_snapshots_catch_up(void) {
    if (RELAXED_GET(urgent->request_waits) && __atomic_exchange_n(&urgent->request_waits, false, __ATOMIC_RELAXED))
        take(FOR_REQUEST, (struct failed_allocation){0});
}

void urgent_snapshots_listen(void) {
    listening = true;
    struct sigaction present;
    if (agent.late || sigaction(REQUEST_SIGNAL, NULL, &present) != 0 || present.sa_handler != SIG_DFL) return;
    sigaction(REQUEST_SIGNAL, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART},
              NULL);
}

static bool is_news(void) {
    time_t now = time(NULL);
    int64_t live = ledger_large_bytes();
    bool first_few = __atomic_fetch_add(&urgent->failures, 1, __ATOMIC_RELAXED) < FAILURES_ALWAYS_TAKEN;
    bool fuller = live > RELAXED_GET(urgent->last_live) + RELAXED_GET(urgent->last_live) / 8;
    if (!first_few && !fuller && now < RELAXED_GET(urgent->last_failure) + SECONDS_BETWEEN_FAILURES) return false;
    RELAXED_SET(urgent->last_failure, now);
    RELAXED_SET(urgent->last_live, live);
    return true;
}

static void record_failure(void *failure) {
    failure_write(&agent.timeline, failure);
    if (recording.writer.started) recording_flush();
}

void urgent_snapshots_allocation_failed(size_t size, uint8_t space) {
    _Static_assert((int)MOST_LOOPS_PER_STACK <= (int)MOST_LOOPS_AROUND_FAILURE, "a failure lists its stack's loops");
    if (agent.mode == MODE_COUNT || !is_news()) return;
    struct stack *stack = stacks_current(SIZE_MAX);
    struct failure failure = {.size = size, .site = sites_in_space(stack, space), .work = RELAXED_GET(recording.work)};
    for (; failure.clock_count < stack->loop_count; failure.clock_count++)
        failure.clocks[failure.clock_count] = turns_clock(stack->loops[failure.clock_count].loop);
    agent_locked(record_failure, &failure);
    take(FOR_OUT_OF_MEMORY, (struct failed_allocation){size, failure.site});
}

void urgent_snapshots_ledger_is_full(size_t size) {
    if (ledger_large_bytes() >= RELAXED_GET(urgent->last_live)) urgent_snapshots_allocation_failed(size, SPACE_HOST);
}

void urgent_snapshots_at_ceiling(void) {
    take(FOR_OUT_OF_MEMORY, (struct failed_allocation){0, stacks_current(SIZE_MAX)->site});
}

/* Inside a collection the dead objects are off the collector's lists. */
bool urgent_snapshots_at_peak(uint8_t device) {
    if (!listening || !language_is_running() || ledger_is_collecting()) return false;
    snapshot_take_peak(device);
    return true;
}
