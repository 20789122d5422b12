#include "agent/core/safe_point.h"

#include "agent/core/language.h"

static struct safe_point_server server;
static unsigned wanted;
static bool running;
static bool queued;

void safe_point_start(struct safe_point_server own) { server = own; }

int safe_point_serve(void) {
    if (RELAXED_GET(running) || !server.is_ready(RELAXED_GET(wanted)) ||
        __atomic_exchange_n(&running, true, __ATOMIC_ACQUIRE))
        return 0;
    bool undisturbed = server.serve(__atomic_exchange_n(&wanted, 0, __ATOMIC_SEQ_CST));
    __atomic_store_n(&running, false, __ATOMIC_RELEASE);
    return undisturbed ? 0 : -1;
}

static int serve_on_own_thread(void *unused) {
    (void)unused;
    return safe_point_serve();
}

static int serve_queued(void *unused) {
    (void)unused;
    RELAXED_SET(queued, false);
    return safe_point_serve();
}

void safe_point_defer(enum want want) { __atomic_fetch_or(&wanted, want, __ATOMIC_SEQ_CST); }

/* Python's queue of pending calls is short and shared with the job, so at most one of ours waits in it. */
void safe_point_request(enum want want) {
    safe_point_defer(want);
    if (language_call_on_own_thread(serve_on_own_thread)) return;
    if (!__atomic_exchange_n(&queued, true, __ATOMIC_SEQ_CST) && !language_call_soon(serve_queued))
        RELAXED_SET(queued, false);
}

void safe_point_restart(void) {
    wanted &= WANT_LOOK_AROUND;
    running = queued = false;
}
