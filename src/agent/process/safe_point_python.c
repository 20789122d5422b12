#include "agent/steps/clocks.h"

#include "agent/snapshot/urgent_snapshots.h"
#include "agent/ledger/data_libraries.h"
#include "agent/process/gauges.h"
#include "agent/gpu/devices.h"
#include "agent/ledger/ledger.h"
#include "foreign/glibc/loader_locks.h"
#include "agent/alloc/pymalloc.h"
#include "agent/alloc/late_start.h"
#include "agent/core/safe_point.h"
#include "agent/snapshot/snapshot.h"
#include "agent/process/torch_import.h"
#include "agent/contain/contain.h"

static unsigned wanted;
static bool running; /* needs the GIL */

static PyObject *mark_step(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    clocks_mark_step();
    Py_RETURN_NONE;
}

/* stanch.step() looks for this function in sys, so that it needs no extension module and no import. */
static void offer_step_function(void) {
    static PyMethodDef definition = {"_stanch_step", mark_step, METH_NOARGS, NULL};
    PyObject *function = PyCFunction_New(&definition, NULL);
    if (!function || PySys_SetObject(definition.ml_name, function) != 0) PyErr_Clear();
    Py_XDECREF(function);
}

static bool meet_interpreter(void) {
    static bool met;
    if (met) return true;
    if (!cpython_layout_matches()) {
        agent_stop(
            "its Python is laid out differently from the one that Stanch was built with; reinstall Stanch from source");
        return false;
    }
    met = true;
    ledger_watch_collector(cpython_collecting_flag());
    offer_step_function();
    urgent_snapshots_listen();
    pymalloc_set_window(agent.mode != MODE_COUNT);
    return true;
}

/* A thread that has the loader may be waiting for the GIL. The next safe point makes up for a look that is missed. */
static void look_at_libraries(void) {
    if (!loader_hold(LOADER_ALL)) return;
    /* A finalizer could give the GIL to a thread that wants the loader. */
    bool collects = cpython_allow_collections(false);
    if (agent.late) late_start_hook_new_libraries();
    data_libraries_look();
    devices_look();
    cpython_allow_collections(collects);
    loader_release(LOADER_ALL);
}

static int serve(void *unused) {
    (void)unused;
    if (running || !Py_IsInitialized() || !cpython_this_thread() || !RELAXED_GET(agent.on) || !meet_interpreter())
        return 0;
    /* Inside a collection the dead objects are off the collector's lists. The next request tries again. */
    if (*cpython_collecting_flag()) return 0;
    running = true;
    unsigned wants = __atomic_exchange_n(&wanted, 0, __ATOMIC_SEQ_CST);
    look_at_libraries();
    if (wants & WANT_RESERVES) devices_read_reserves();
    bool undisturbed = torch_import_look();
    if (wants & (WANT_WINDOW_OPEN | WANT_WINDOW_CLOSED)) pymalloc_set_window(wants & WANT_WINDOW_OPEN);
    snapshot_reap();
    if (wants & WANT_GAUGES) gauges_read();
    if ((wants & WANT_SNAPSHOT) && agent.contains && contain_takes_snapshot()) wants &= ~(unsigned)WANT_SNAPSHOT;
    if ((wants & WANT_SNAPSHOT) && !snapshot_take(FOR_LEAK, (struct failed_allocation){0}))
        __atomic_fetch_or(&wanted, WANT_SNAPSHOT, __ATOMIC_SEQ_CST);
    if (agent.contains && undisturbed) undisturbed = contain_serve(wants & WANT_CONTAINMENT);
    running = false;
    return undisturbed ? 0 : -1;
}

int safe_point_serve(void) { return serve(NULL); }

static bool queued;

static int serve_queued(void *unused) {
    RELAXED_SET(queued, false);
    return serve(unused);
}

/* Python's queue of pending calls is short and shared with the job, so at most one of ours waits in it. */
void safe_point_request(enum want want) {
    __atomic_fetch_or(&wanted, want, __ATOMIC_SEQ_CST);
    PyThreadState *thread = cpython_this_thread();
    if (!thread || cpython_call_on_own_thread(thread, serve)) return;
    if (!__atomic_exchange_n(&queued, true, __ATOMIC_SEQ_CST) && !cpython_call_soon(thread, serve_queued))
        RELAXED_SET(queued, false);
}

void safe_point_restart(void) {
    wanted &= WANT_LOOK_AROUND;
    running = queued = false;
}
