#include "agent/snapshot/snapshot.h"

#include <signal.h>

#include "agent/snapshot/urgent_snapshots.h"
#include "agent/contract.h"
#include "agent/steps/clocks.h"
#include "agent/core/language.h"
#include "agent/ledger/ledger.h"
#include "agent/ledger/sites.h"
#include "agent/steps/turns.h"
#include "base/text.h"
#include "record/facts.h"

/* A search for the largest batch fails many times in a row. The first few get a snapshot, and then one now and then. */
enum { FAILURES_ALWAYS_TAKEN = 3, SECONDS_BETWEEN_FAILURES = 60 };

static bool listening;
static bool request_waits;
static unsigned failures;
static time_t last_failure;
static int64_t last_live;

static void take(enum purpose purpose, struct failed_allocation failed) {
    if (listening && language_is_running() && clocks_sample_now()) snapshot_take(purpose, failed);
}

static void on_signal(int number, siginfo_t *information, void *context) {
    (void)number, (void)context;
    if (information->si_code != SI_QUEUE || information->si_value.sival_int != REQUEST_VALUE) return;
    if (this_thread.busy) {
        RELAXED_SET(request_waits, true);
    } else {
        take(FOR_REQUEST, (struct failed_allocation){0});
    }
}

void urgent_snapshots_catch_up(void) {
    if (RELAXED_GET(request_waits) && __atomic_exchange_n(&request_waits, false, __ATOMIC_RELAXED))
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
    bool first_few = __atomic_fetch_add(&failures, 1, __ATOMIC_RELAXED) < FAILURES_ALWAYS_TAKEN;
    bool fuller = live > RELAXED_GET(last_live) + RELAXED_GET(last_live) / 8;
    if (!first_few && !fuller && now < RELAXED_GET(last_failure) + SECONDS_BETWEEN_FAILURES) return false;
    RELAXED_SET(last_failure, now);
    RELAXED_SET(last_live, live);
    return true;
}

void urgent_snapshots_allocation_failed(size_t size, uint8_t space) {
    if (agent.mode == MODE_COUNT || !is_news()) return;
    struct stack *stack = stacks_current(SIZE_MAX);
    uint32_t site = sites_in_space(stack, space);
    char numbers[128];
    TEXT_SET(numbers, "%u", site);
    agent_set_fact(FACT_FAILED_SITE, numbers);
    TEXT_SET(numbers, "%zu", size);
    agent_set_fact(FACT_OUT_OF_MEMORY, numbers);
    TEXT_SET(numbers, "%lu ", RELAXED_GET(agent.work));
    for (uint32_t i = 0; i < stack->loop_count; i++) TEXT_APPEND(numbers, "%u ", turns_clock(stack->loops[i].loop));
    agent_set_fact(FACT_FAILED_AMONG, numbers);
    take(FOR_OUT_OF_MEMORY, (struct failed_allocation){size, site});
}

void urgent_snapshots_restart(void) {
    failures = 0;
    request_waits = false;
}
