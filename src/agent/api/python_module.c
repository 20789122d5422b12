/* The extension module behind the Python API. It is a part of the agent's library, so that under `stanch run` both are
 * the same agent. python/stanch/_agent.pyi has its signatures. */
#include "foreign/cpython/cpython.h"

#include "agent/api/session.h"

#include <dlfcn.h>

#include "agent/alloc/tracking.h"
#include "agent/api/held_objects.h"
#include "agent/core/safe_point.h"
#include "agent/gpu/cuda_pools.h"
#include "agent/ledger/steady_sites.h"
#include "agent/peak/peak_watch.h"
#include "agent/stacks/stacks.h"
#include "agent/steps/clocks.h"
#include "agent/steps/scopes.h"
#include "base/text.h"
#include "record/facts.h"

static PyObject *serve(void) {
    if (safe_point_serve() != 0) return NULL;
    Py_RETURN_NONE;
}

static void copy_session_name(void *out) {
    text_format(out, PATH_MAX, "%s", timeline_fact(&agent.timeline, FACT_SESSION));
}

static PyObject *state(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    char name[PATH_MAX];
    if (!agent_locked(copy_session_name, name)) Py_RETURN_NONE;
    return Py_BuildValue("ysiN", agent.folder, name, agent.mode, PyBool_FromLong(agent.late));
}

static PyObject *begin(PyObject *self, PyObject *arguments) {
    (void)self;
    const char *folder = NULL;
    const char *name = NULL;
    int mode = 0;
    Dl_info library = {.dli_fname = ""};
    if (!PyArg_ParseTuple(arguments, "ysi", &folder, &name, &mode)) return NULL;
    dladdr(&agent, &library);
    const char *problem = session_begin(library.dli_fname, folder, name, (enum agent_mode)mode);
    return problem ? PyErr_Format(PyExc_RuntimeError, "Stanch cannot start: %s", problem) : serve();
}

static PyObject *end(PyObject *self, PyObject *scopes_are_due) {
    (void)self;
    return PyBool_FromLong(session_end(scopes_are_due == Py_True));
}

static PyObject *pause_agent(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    if (agent.late) session_pause();
    Py_RETURN_NONE;
}

/* Until the session ends. */
static PyObject *pin_callers(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    stacks_pin_callers(true);
    Py_RETURN_NONE;
}

/* The cache of attribute lookups keeps names that a call has made, and only a snapshot could tell those from a leak. */
static PyObject *after_call(PyObject *self, PyObject *counts) {
    (void)self;
    if (agent.mode == MODE_CHECK) cpython_forget_cached_names();
    if (counts == Py_True) clocks_tick(CLOCK_EXPLICIT, 1);
    safe_point_defer(WANT_LOOK_AROUND);
    return serve();
}

static void find_unsettled(void *rate) {
    struct loops loops;
    loops_survey(&agent.timeline, STEPS_TO_JUDGE, &loops);
    histories_update(&recording.policy.histories, &agent.timeline);
    struct stretch calls = stretches_whole(&loops, loops.step);
    *(double *)rate =
        calls.turns ? suspect_unsettled_bytes(&recording.policy.histories, &calls) / (double)calls.turns : 0;
    stretches_free_one(&calls);
    loops_free(&loops);
}

static PyObject *is_unsettled(PyObject *self, PyObject *tolerance) {
    (void)self;
    double rate = 0;
    agent_locked(find_unsettled, &rate);
    double least = PyFloat_AsDouble(tolerance);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(rate > least && rate > SMALLEST_RATE);
}

static PyObject *adopt(PyObject *self, PyObject *arguments) {
    (void)self;
    unsigned long address = 0;
    unsigned long size = 0;
    int device = 0;
    if (!PyArg_ParseTuple(arguments, "kki", &address, &size, &device)) return NULL;
    session_adopt(address, size, device);
    Py_RETURN_NONE;
}

static PyObject *count_anew(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    return PyBool_FromLong(session_count_anew());
}

static PyObject *count_by_line(PyObject *self, PyObject *on) {
    (void)self;
    RELAXED_SET(agent.counts_by_line, on == Py_True);
    Py_RETURN_NONE;
}

static PyObject *stop_counting(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    session_stop_counting();
    Py_RETURN_NONE;
}

static PyObject *forget_cached_names(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    cpython_forget_cached_names();
    Py_RETURN_NONE;
}

static void read_counted(void *out) { *(struct counted *)out = tracking_counted(); }

static PyObject *counted(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    struct counted now = {0};
    agent_locked_briefly(read_counted, &now);
    return Py_BuildValue("lll", now.blocks, now.tensors, now.objects);
}

static void read_seen_bytes(void *out) {
    for (int pooled = 0; pooled <= 1; pooled++) ((int64_t *)out)[pooled] = ledger_seen_bytes(pooled);
}

static PyObject *seen_bytes(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    int64_t bytes[2] = {0};
    agent_locked_briefly(read_seen_bytes, bytes);
    return Py_BuildValue("ll", bytes[0], bytes[1]);
}

struct line_count {
    const char *file;
    unsigned line;
    PyObject *objects; /* a list; NULL for all blocks */
    int64_t blocks;
};

static void count_at_line(void *argument) {
    struct line_count *count = argument;
    name_id file = names_find(&agent.timeline.names, count->file);
    if (!count->objects) count->blocks = ledger_blocks_made_at(file, count->line);
    for (Py_ssize_t i = 0; count->objects && i < PyList_GET_SIZE(count->objects); i++) {
        PyObject *object = PyList_GET_ITEM(count->objects, i);
        uint32_t site = shadow_get((uintptr_t)object - cpython_preheader_size(Py_TYPE(object))).site;
        count->blocks += ledger_is_made_at(site, file, count->line);
    }
}

static PyObject *blocks_made_at(PyObject *self, PyObject *arguments) {
    (void)self;
    struct line_count count = {0};
    if (!PyArg_ParseTuple(arguments, "yI|O!", &count.file, &count.line, &PyList_Type, &count.objects)) return NULL;
    agent_locked(count_at_line, &count);
    return PyLong_FromLong(count.blocks);
}

static PyObject *held_among(PyObject *self, PyObject *arguments) {
    (void)self;
    PyObject *young = NULL;
    return PyArg_ParseTuple(arguments, "O!", &PyList_Type, &young) ? held_objects_among(young) : NULL;
}

static PyObject *snapshot(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    safe_point_defer(WANT_SNAPSHOT);
    return serve();
}

static void excuse(void *unused) {
    (void)unused;
    scopes_excuse();
}

static PyObject *excuse_scopes(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    agent_locked(excuse, NULL);
    Py_RETURN_NONE;
}

static PyObject *has_open_scopes(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    return PyBool_FromLong(scopes_are_open());
}

static PyObject *repair_captures(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    return PyLong_FromSize_t(cuda_pools_repair());
}

static PyObject *set_containment(PyObject *self, PyObject *on) {
    (void)self;
    bool was_on = agent.contains;
    agent.contains = on == Py_True;
    if (agent.contains) steady_sites_allow(false);
    return safe_point_serve() == 0 ? PyBool_FromLong(was_on) : NULL;
}

static PyObject *explain_peak(PyObject *self, PyObject *on) {
    (void)self;
    bool was_on = agent.explains_peak;
    if (was_on != (on == Py_True)) peak_watch_explain(!was_on);
    /* Once a late start is over there is no safe point, and the operators' callback would stay. */
    if (on != Py_True && !tensor_uses_look()) return NULL;
    safe_point_defer(WANT_LOOK_AROUND);
    return safe_point_serve() == 0 ? PyBool_FromLong(was_on) : NULL;
}

static PyObject *ask(PyObject *self, PyObject *box) {
    (void)self;
    if (!PyList_CheckExact(box)) return PyErr_Format(PyExc_TypeError, "ask() takes a list");
    if (safe_point_serve() != 0) return NULL;
    char stem[PATH_MAX];
    TEXT_SET(stem, "%s/%s", agent.folder, recording.name);
    session_ask(PyList_GET_SIZE(box) == 2 ? ((PyListObject *)box)->ob_item : NULL);
    return PyBytes_FromString(stem);
}

static PyMethodDef functions[] = {
    {"state", state, METH_NOARGS, NULL},
    {"begin", begin, METH_VARARGS, NULL},
    {"end", end, METH_O, NULL},
    {"pause", pause_agent, METH_NOARGS, NULL},
    {"pin_callers", pin_callers, METH_NOARGS, NULL},
    {"after_call", after_call, METH_O, NULL},
    {"is_unsettled", is_unsettled, METH_O, NULL},
    {"adopt", adopt, METH_VARARGS, NULL},
    {"count_anew", count_anew, METH_NOARGS, NULL},
    {"count_by_line", count_by_line, METH_O, NULL},
    {"stop_counting", stop_counting, METH_NOARGS, NULL},
    {"forget_cached_names", forget_cached_names, METH_NOARGS, NULL},
    {"counted", counted, METH_NOARGS, NULL},
    {"seen_bytes", seen_bytes, METH_NOARGS, NULL},
    {"blocks_made_at", blocks_made_at, METH_VARARGS, NULL},
    {"held_among", held_among, METH_VARARGS, NULL},
    {"snapshot", snapshot, METH_NOARGS, NULL},
    {"excuse_scopes", excuse_scopes, METH_NOARGS, NULL},
    {"has_open_scopes", has_open_scopes, METH_NOARGS, NULL},
    {"repair_captures", repair_captures, METH_NOARGS, NULL},
    {"set_containment", set_containment, METH_O, NULL},
    {"explain_peak", explain_peak, METH_O, NULL},
    {"ask", ask, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

PyMODINIT_FUNC PyInit__agent(void);

PyMODINIT_FUNC PyInit__agent(void) {
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "stanch._agent", .m_size = -1,
                                            .m_methods = functions};
    return PyModule_Create(&definition);
}
