/* Finds the job's modules among its variables, and hears of their deaths. */
#include "foreign/cpython/cpython.h"

#include "agent/models/dead_models.h"

#include "agent/core/safe_point.h"
#include "agent/snapshot/snapshot.h"
#include "base/text.h"
#include "foreign/cxx/cxx.h"

/* What a safe point costs before it has visited anything. */
enum { VISITS_PER_SEARCH = 16 };

typedef VEC(PyObject *) objects;

static __typeof__(recording.models) *const models = &recording.models;
static PyObject *callback;
static bool awaits_exit;

static bool is_module(PyObject *object) { return cpython_is_a(object, TORCH_MODULE_HOME, TORCH_MODULE_CLASS); }

/* NULL for a module that is half-built, or that keeps its members in C++. */
static PyObject *members_of(PyObject *module, const char *name) {
    PyObject *members = cpython_attribute(module, name);
    return members && PyDict_Check(members) ? members : NULL;
}

/* Adds the module and all inside it to `found`, and gives each this mark. Those that have it already are left out. */
static void mark_tree(PyObject *module, struct map *marks, uint32_t mark, objects *found) {
    if (map_get(marks, (uintptr_t)module) == mark) return;
    *map_slot(marks, (uintptr_t)module) = mark;
    vec_push(found, module);
    for (size_t i = found->count - 1; i < found->count; i++) {
        PyObject *children = members_of(found->items[i], TORCH_MODULE_CHILDREN);
        PyObject *child = NULL;
        for (Py_ssize_t position = 0; children && PyDict_Next(children, &position, NULL, &child);) {
            if (!is_module(child) || map_get(marks, (uintptr_t)child) == mark) continue;
            *map_slot(marks, (uintptr_t)child) = mark;
            vec_push(found, child);
        }
    }
}

/* Its TensorImpl, or 0. */
static uintptr_t tensor_of(PyObject *object) {
    const struct wrapper_layout *wrapper = torch_wrapper_of(&agent.torch, Py_TYPE(object));
    return wrapper == &agent.torch.wrappers[WRAPPER_TENSOR] ? word_at((uintptr_t)object + wrapper->to_native) : 0;
}

/* ---- Deaths ---- */

/* The collector takes modules in any order, so a later one may turn out to be around an earlier one. */
static void note_outermost(PyObject *module) {
    static objects inside;
    if (map_get(&models->outermost_of, (uintptr_t)module)) return;
    vec_push(&models->outermost, (struct outermost_module){0});
    TEXT_SET(vec_last(&models->outermost)->name, "%s", text_after_last(Py_TYPE(module)->tp_name, '.'));
    inside.count = 0;
    mark_tree(module, &models->outermost_of, (uint32_t)models->outermost.count, &inside);
}

static bool is_in_function(void) {
    for (python_frame *frame = cpython_top_frame(cpython_this_thread()); frame; frame = cpython_caller(frame)) {
        const PyCodeObject *code = cpython_frame_code(frame);
        if (code) return code->co_flags & CO_OPTIMIZED;
    }
    return false;
}

/* A shallow copy shares its dictionary of parameters with a module that lives on. */
static void note_death(void *module) {
    if (!dead_models_see_death(is_in_function())) return;
    note_outermost(module);
    PyObject *parameters = members_of(module, TORCH_MODULE_PARAMETERS);
    PyObject *parameter = NULL;
    if (!parameters || Py_REFCNT(parameters) > 1) return;
    for (Py_ssize_t position = 0; PyDict_Next(parameters, &position, NULL, &parameter);) {
        uintptr_t tensor = tensor_of(parameter);
        if (tensor && (Py_REFCNT(parameter) > 1 || torch_strong_count(&agent.torch, tensor) > 1))
            dead_models_add_weight((uintptr_t)module, tensor);
    }
    if (!awaits_exit && models->dying.weights.count) safe_point_request(WANT_LEFT_BEHIND);
}

/* The module's attributes are still whole, but its count may be zero and must stay so. */
static PyObject *hear_death(PyObject *self, PyObject *reference) {
    (void)self;
    PyObject *module = cpython_end_watch(reference);
    if (module && cpython_this_thread() && agent.mode == MODE_JOB && agent.torch.complete && !this_thread.busy)
        agent_locked_briefly(note_death, module);
    Py_RETURN_NONE;
}

bool models_own_reference(const void *reference) {
    return callback && ((const PyWeakReference *)reference)->wr_callback == callback;
}

/* ---- Searches ---- */

static void watch(PyObject *module) {
    static PyMethodDef definition = {"_stanch_hear_death", hear_death, METH_O, NULL};
    if (!callback) callback = PyCFunction_New(&definition, NULL);
    if (!callback || !cpython_watch(module, callback)) PyErr_Clear();
}

struct search {
    bool is_thorough;
    uint64_t visits;
    struct map seen;
    objects modules;
};

static void see_variable(void *context, PyObject *name, PyObject *value, bool owned) {
    (void)name;
    struct search *search = context;
    if (!owned) return;
    search->visits++;
    if (PyCell_Check(value)) value = PyCell_GET(value);
    if (!value || !is_module(value)) return;
    if (search->is_thorough) mark_tree(value, &search->seen, 1, &search->modules);
    if (!search->is_thorough) watch(value);
}

static void see_globals(struct search *search, PyObject *globals) {
    if ((*map_slot(&search->seen, (uintptr_t)globals))++) return;
    PyObject *value = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(globals, &position, NULL, &value);)
        see_variable(search, NULL, value, true);
}

/* A module that is being built is some frame's `self`. To walk the model around it at each layer would be quadratic. */
static void search_frames(void *argument) {
    struct search *search = argument;
    for (python_frame *frame = cpython_top_frame(cpython_this_thread()); frame; frame = cpython_caller(frame)) {
        const PyCodeObject *code = cpython_frame_code(frame);
        if (!code) continue;
        cpython_each_local(frame, (struct reference_visitor){see_variable, search});
        if (search->is_thorough && !(code->co_flags & CO_OPTIMIZED)) see_globals(search, frame->f_globals);
    }
    vec_each(PyObject *, module, &search->modules) watch(*module);
}

/* With no collection none of the job's code runs, so the modules stay. What is made here is not the job's work. */
static void search_for_modules(struct search *search) {
    bool collects = cpython_allow_collections(false);
    bool entered = agent_enter();
    agent_guarded(search_frames, search);
    if (entered) agent_leave();
    cpython_allow_collections(collects);
    RELAXED_ADD(models->visits, VISITS_PER_SEARCH + search->visits + search->modules.count * VISITS_PER_SEARCH);
}

static void search_free(struct search *search) {
    map_free(&search->seen);
    vec_free(&search->modules);
}

/* ---- The snapshot ---- */

struct occasion {
    bool is_exit;
    bool is_due;
    const objects *living;
};

static void forget_owned_weights(const objects *living) {
    struct map owned = {0};
    vec_each(PyObject *const, module, living) {
        PyObject *parameters = members_of(*module, TORCH_MODULE_PARAMETERS);
        PyObject *parameter = NULL;
        for (Py_ssize_t position = 0; parameters && PyDict_Next(parameters, &position, NULL, &parameter);)
            *map_slot(&owned, tensor_of(parameter)) = 1;
    }
    dead_models_forget(&owned);
    map_free(&owned);
}

static void decide(void *argument) {
    struct occasion *occasion = argument;
    if (occasion->living) forget_owned_weights(occasion->living);
    occasion->is_due = dead_models_need_snapshot(occasion->is_exit);
}

static void see_snapshot(void *is_exit) { dead_models_see_snapshot(*(bool *)is_exit); }

static void take_snapshot_if_due(bool is_exit) {
    struct occasion occasion = {.is_exit = is_exit};
    if (!agent_locked(decide, &occasion) || !occasion.is_due) return;
    struct search search = {.is_thorough = true};
    search_for_modules(&search);
    occasion.living = &search.modules;
    bool is_due = agent_locked(decide, &occasion) && occasion.is_due;
    search_free(&search);
    if (!is_due) return;
    snapshot_take(FOR_LEFT_BEHIND, (struct failed_allocation){0});
    agent_locked(see_snapshot, &is_exit);
}

static PyObject *hear_exit(PyObject *self, PyObject *unused) {
    (void)self, (void)unused;
    if (agent.mode == MODE_JOB && !*cpython_collecting_flag()) take_snapshot_if_due(true);
    Py_RETURN_NONE;
}

/* The job's last statement may be followed by no allocation that a hook sees. PyTorch has imported atexit. */
static void await_exit(void) {
    static PyMethodDef definition = {"_stanch_hear_exit", hear_exit, METH_NOARGS, NULL};
    awaits_exit = true;
    bool collects = cpython_allow_collections(false);
    PyObject *add = cpython_global("atexit", "register");
    PyObject *handler = add && PyCFunction_Check(add) ? PyCFunction_New(&definition, NULL) : NULL;
    if (handler) Py_XDECREF(PyObject_CallOneArg(add, handler));
    Py_XDECREF(handler);
    PyErr_Clear();
    cpython_allow_collections(collects);
}

void models_serve(unsigned wants) {
    if (agent.mode != MODE_JOB) return;
    if (wants & (WANT_NEW_MODULES | WANT_ALL_MODULES)) {
        struct search search = {.is_thorough = wants & WANT_ALL_MODULES};
        search_for_modules(&search);
        search_free(&search);
    }
    if (!(wants & WANT_LEFT_BEHIND)) return;
    if (!awaits_exit) await_exit();
    take_snapshot_if_due(false);
}
