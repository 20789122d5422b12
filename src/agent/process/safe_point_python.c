/* What is done between two bytecodes, with the GIL. */
#include "foreign/cpython/cpython.h"

#include "agent/contract.h"
#include "agent/process/process.h"
#include "agent/snapshot/trend_review.h"
#include "agent/steps/clocks.h"

#include "agent/alloc/late_start.h"
#include "agent/alloc/pymalloc.h"
#include "agent/alloc/tensor_allocator.h"
#include "agent/contain/contain.h"
#include "agent/core/call_stack.h"
#include "agent/core/safe_point.h"
#include "agent/gpu/devices.h"
#include "agent/ledger/ledger.h"
#include "agent/ledger/steady_sites.h"
#include "agent/ledger/tensor_tags.h"
#include "agent/models/models.h"
#include "agent/books/gauges.h"
#include "agent/books/resource_hooks.h"
#include "agent/books/stocks.h"
#include "agent/process/torch_import.h"
#include "agent/snapshot/snapshot.h"
#include "agent/snapshot/urgent_snapshots.h"
#include "base/text.h"
#include "foreign/glibc/glibc.h"
#include "record/facts.h"

static PyObject *mark_step(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    clocks_mark_step();
    Py_RETURN_NONE;
}

/* stanch.step() looks for this function in sys, so that it needs no extension module and no import. Its `__self__`
 * tells the rest of the API which copy of Stanch is at work. */
static void offer_step_function(void) {
    static PyMethodDef definition = {"_stanch_step", mark_step, METH_NOARGS, NULL};
    PyObject *package = PyBytes_FromString(agent.package);
    PyObject *function = package ? PyCFunction_New(&definition, package) : NULL;
    Py_XDECREF(package);
    if (!function || PySys_SetObject(definition.ml_name, function) != 0) PyErr_Clear();
    Py_XDECREF(function);
}

static bool meet_interpreter(void) {
    static bool met;
    if (met) return true;
    const char *mismatch = cpython_check_interpreter();
    if (mismatch) {
        agent_stop(mismatch);
        return false;
    }
    met = true;
    cpython_find_thread_key();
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
    if (stocks_are_rising()) resource_hooks_install();
    tensor_tags_look();
    tensor_allocator_look();
    devices_look();
    cpython_allow_collections(collects);
    loader_release(LOADER_ALL);
}

/* Inside a collection the dead objects are off the collector's lists. The next request tries again. */
static bool is_ready(unsigned wants) {
    (void)wants;
    return Py_IsInitialized() && cpython_this_thread() && RELAXED_GET(agent.on) && meet_interpreter() &&
           !*cpython_collecting_flag();
}

/* The interpreter keeps the exception that it has printed. The record gets the lines of the loops that it came out of.
 */
static void check_for_crash(void) {
    PyObject *uncaught = PySys_GetObject("last_value");
    if (!uncaught || !PyExceptionInstance_Check(uncaught) || !PyErr_GivenExceptionMatches(uncaught, PyExc_Exception))
        return;
    char lines[256] = " ";
    PyObject *traceback = ((PyBaseExceptionObject *)uncaught)->traceback;
    for (PyTracebackObject *at = traceback && PyTraceBack_Check(traceback) ? (PyTracebackObject *)traceback : NULL; at;
         at = at->tb_next) {
        struct code_range loops[MOST_LOOPS_PER_STACK];
        bool in_handler = false;
        PyCodeObject *code = PyFrame_GetCode(at->tb_frame);
        for (size_t i = cpython_loops_at(code, at->tb_lasti, loops, COUNT_OF(loops), &in_handler); i-- > 0;)
            TEXT_APPEND(lines, "%d ", PyCode_Addr2Line(code, loops[i].start));
        Py_DECREF(code);
    }
    recording_set_fact(FACT_CRASHED, lines);
}

/* While small objects matter, so do small blocks. A proof and a peak need every block, and a late start takes any that
 * it does not know for an older one. */
static void set_window(bool open) {
    steady_sites_allow(!open && glibc_has_malloc() && !agent.late && !agent.contains && !agent.explains_peak);
    pymalloc_set_window(open);
}

/* To look around makes Python objects, which count as the job's work, so a review that comes to nothing does not. */
static bool review_and_look_around(unsigned wants) {
    struct window window = pymalloc_window();
    struct decision decision =
        wants & WANT_REVIEW ? trend_review_make(window) : (struct decision){.window_is_open = window.is_open};
    /* A check is too short to do without its first steps. */
    if (wants & WANT_REVIEW) gauges_read(decision.has_looked || agent.mode == MODE_CHECK);
    bool lacks_hooks = stocks_are_rising() && !resource_hooks_are_in();
    if (wants == WANT_REVIEW && !decision.has_looked && !lacks_hooks && decision.window_is_open == window.is_open)
        return true;
    look_at_libraries();
    if (wants & WANT_RESERVES) devices_read_reserves();
    bool undisturbed = torch_import_look();
    if (decision.window_is_open != window.is_open) set_window(decision.window_is_open);
    snapshot_reap();
    if (decision.takes_snapshot) wants |= WANT_SNAPSHOT;
    if ((wants & WANT_SNAPSHOT) && !(agent.contains && contain_takes_snapshot()) &&
        !snapshot_take(FOR_LEAK, (struct failed_allocation){0}))
        safe_point_defer(WANT_SNAPSHOT);
    return undisturbed && (!agent.contains || contain_serve(wants & WANT_CONTAINMENT));
}

static bool serve(unsigned wants) {
    const unsigned of_models = WANT_NEW_MODULES | WANT_ALL_MODULES | WANT_LEFT_BEHIND;
    if (wants & WANT_CRASH_CHECK) check_for_crash();
    models_serve(wants);
    bool is_all = wants && !(wants & ~of_models);
    if (!is_all && !review_and_look_around(wants & ~(of_models | WANT_CRASH_CHECK))) return false;
    /* A signal that came meanwhile would otherwise wait out a sleep that the job is about to begin. */
    return PyErr_CheckSignals() == 0;
}

const struct safe_point_server process_safe_point_server = {is_ready, serve};

void process_meet_language(bool is_marked) {
    (void)is_marked;
    const char *mismatch = cpython_check_objects();
    if (mismatch) {
        agent_stop(mismatch);
        return;
    }
    agent.contains = getenv(CONTAIN_VARIABLE) != NULL;
    pymalloc_watch_arenas();
}
