#include "foreign/cpython/cpython.h"

#include "agent/contain/cycle_breaking.h"

#include "agent/contain/owning_pointers.h"
#include "agent/contain/proof.h"
#include "agent/contain/shared_parts.h"
#include "agent/contain/tensor_methods.h"
#include "agent/core/allocator_table.h"
#include "agent/core/recording.h"
#include "agent/gpu/cuda_pools.h"
#include "foreign/cxx/cxx.h"
#include "record/facts.h"

struct victim {
    PyObject *object;
    bool is_tensor;
    bool has_history; /* and is no view, on which detach_() would raise */
    bool has_grad;
};

struct breaking {
    struct census census;
    VEC(struct victim) victims; /* once they are held, each has one reference of ours */
    VEC(PyObject *) callbacks;
    bool is_held;
    bool is_proved;
    const char *objection;
};

/* What was frozen is the parent's, in a forked child, or is meant to stay. */
static void add_seed(void *census, PyObject *object, bool frozen) {
    if (frozen || PyFunction_Check(object) || PyTuple_CheckExact(object) || PyDict_CheckExact(object)) return;
    if (torch_wrapper_of(((struct census *)census)->torch, Py_TYPE(object))) census_python(census, object);
}

static void describe_tensor(const struct census *census, struct victim *victim) {
    const struct torch_layout *torch = census->torch;
    uintptr_t tensor = word_at((uintptr_t)victim->object + torch->wrappers[WRAPPER_TENSOR].to_native);
    uintptr_t meta = word_at(tensor + torch->tensor.autograd_meta);
    const char *name = meta ? rtti_name(&census->memory, meta) : NULL;
    victim->is_tensor = true;
    victim->has_history = name && !strstr(name, "View") && word_at(meta + torch->meta.grad_fn);
    victim->has_grad =
        name &&
        census_thing(census, map_get(&census->thing_at, word_at(meta + torch->meta.grad)))->kind == THING_TENSOR;
}

/* A storage's Python object leads nowhere, and to hold one that C++ owns is not allowed. */
static void choose_victims(struct breaking *breaking) {
    const struct census *census = &breaking->census;
    for (thing_id id = 1; id < census->things.count; id++) {
        const struct thing *thing = census_thing(census, id);
        if (thing->alive || thing->kind != THING_PYTHON) continue;
        struct victim victim = {.object = (PyObject *)thing->address};
        const struct wrapper_layout *wrapper = torch_wrapper_of(census->torch, Py_TYPE(victim.object));
        if (wrapper == &census->torch->wrappers[WRAPPER_TENSOR]) describe_tensor(census, &victim);
        if (wrapper != &census->torch->wrappers[WRAPPER_STORAGE]) vec_push(&breaking->victims, victim);
    }
}

/* The first proof starts from every tensor and node that has a Python object, and the second from the victims. */
static void find_proof(void *argument) {
    struct breaking *breaking = argument;
    struct census *census = &breaking->census;
    if (!mappings_read(&census->memory)) return;
    if (!breaking->is_held) cpython_each_tracked(add_seed, census);
    vec_each(const struct victim, victim, &breaking->victims) {
        thing_id id = census_python(census, victim->object);
        census_thing(census, id)->count--;
        census_follow(census, id);
    }
    census_explore(census);
    const char *objection = proof_judge(census);
    if (census->incomplete || !allocator_table_holds_frees(HOLD_FOR_PROOF)) return;
    if (objection) breaking->objection = objection;
    if (!breaking->is_held) choose_victims(breaking);
    vec_each(const struct victim, victim, &breaking->victims) {
        if (census_thing(census, map_get(&census->thing_at, (uintptr_t)victim->object))->alive) return;
    }
    if (breaking->is_held) shared_parts_keep(census);
    breaking->is_proved = breaking->victims.count > 0 && !census->incomplete;
}

static bool prove(struct breaking *breaking) {
    breaking->census = (struct census){.torch = &agent.torch};
    breaking->is_proved = false;
    allocator_table_hold_frees(HOLD_FOR_PROOF);
    agent_guarded(find_proof, breaking);
    allocator_table_release_frees(HOLD_FOR_PROOF);
    census_free(&breaking->census);
    return breaking->is_proved;
}

static bool call_on_tensors(const struct breaking *breaking, enum tensor_action action) {
    VEC(PyObject *) tensors = {0};
    vec_each(const struct victim, victim, &breaking->victims) {
        bool wanted = action == ACTION_DETACH      ? victim->has_history
                      : action == ACTION_DROP_GRAD ? victim->has_grad
                                                   : victim->is_tensor;
        if (wanted) vec_push(&tensors, victim->object);
    }
    bool well = tensor_methods_call(action, tensors.items, tensors.count);
    vec_free(&tensors);
    return well;
}

/* All are cleared before any callback runs, and one that is itself a victim gets no call. */
static void clear_weak_references(void *argument) {
    struct breaking *breaking = argument;
    vec_each(const struct victim, victim, &breaking->victims) {
        if (PyWeakref_Check(victim->object)) _PyWeakref_ClearRef((PyWeakReference *)victim->object);
    }
    vec_each(const struct victim, victim, &breaking->victims) {
        for (PyWeakReference *weak; (weak = cpython_weak_references(victim->object));) {
            if (weak->wr_callback) vec_push(&breaking->callbacks, (Py_INCREF(weak), (PyObject *)weak));
            _PyWeakref_ClearRef(weak);
        }
    }
}

static void finalize(struct breaking *breaking) {
    agent_guarded(clear_weak_references, breaking);
    vec_each(PyObject *, weak, &breaking->callbacks) {
        PyObject *callback = ((PyWeakReference *)*weak)->wr_callback;
        PyObject *result = PyObject_CallOneArg(callback, *weak);
        if (!result) PyErr_WriteUnraisable(callback);
        Py_XDECREF(result);
        Py_DECREF(*weak);
    }
    vec_each(const struct victim, victim, &breaking->victims) PyObject_CallFinalizer(victim->object);
}

/* A wrapper's own tp_clear would also reach into its C++ half. */
static void clear(PyObject *object) {
    if (!torch_wrapper_of(&agent.torch, Py_TYPE(object))) {
        if (PyObject_IS_GC(object) && Py_TYPE(object)->tp_clear) Py_TYPE(object)->tp_clear(object);
        return;
    }
    PyObject **dictionary = _PyObject_GetDictPtr(object);
    if (dictionary && *dictionary && Py_REFCNT(*dictionary) == 1) PyDict_Clear(*dictionary);
}

/* Tensors are cut first, while their classes are whole. */
static void sever(const struct breaking *breaking) {
    if (!call_on_tensors(breaking, ACTION_DROP_GRAD) || !call_on_tensors(breaking, ACTION_DETACH)) return;
    vec_each(const struct victim, victim, &breaking->victims) clear(victim->object);
}

void cycle_breaking_free_dead(void) {
    if (!owning_pointers.is_measured) return;
    struct breaking breaking = {0};
    if (prove(&breaking)) {
        breaking.is_held = true;
        vec_each(const struct victim, victim, &breaking.victims) Py_INCREF(victim->object);
        /* In some releases, C++ owns a tensor's Python object until it is told that Python holds that again. */
        bool reversible = agent.torch.wrappers[WRAPPER_TENSOR].ownership == OWNS_ONE_WAY;
        if ((!reversible || call_on_tensors(&breaking, ACTION_REVIVE)) && prove(&breaking)) {
            finalize(&breaking);
            /* The job may have gone on meanwhile. */
            if (!cuda_pools_are_capturing() && prove(&breaking)) sever(&breaking);
        }
        vec_each(const struct victim, victim, &breaking.victims) Py_DECREF(victim->object);
    }
    if (breaking.objection) recording_set_fact(FACT_SPARED, breaking.objection);
    vec_free(&breaking.victims);
    vec_free(&breaking.callbacks);
}
