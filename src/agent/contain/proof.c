#include "foreign/cpython/cpython.h"

#include "agent/contain/proof.h"

#include "agent/models/models.h"
#include "base/text.h"
#include "foreign/cxx/cxx.h"

/* The links in the other direction, of what would be freed. */
struct owners {
    id_vec first; /* these two give a link's index plus one */
    id_vec next;
};

struct proof {
    struct census *census;
    id_vec stack;
    id_vec freed;
    struct owners owners;
    byte_vec leads_to_state;
};

/* A count that the sure links do not match exactly is held from outside, or is changing. */
static void mark_alive(struct proof *proof) {
    struct census *census = proof->census;
    for (thing_id id = 1; id < census->things.count; id++) {
        struct thing *thing = census_thing(census, id);
        thing->alive |= thing->sure != thing->count || thing->kind == THING_OTHER || thing->spared;
        if (thing->alive) vec_push(&proof->stack, id);
    }
    while (proof->stack.count) {
        thing_id id = vec_pop(&proof->stack);
        census_each_link(link, census, id) {
            if (link->sort == LINK_MAYBE || census_thing(census, link->to)->alive) continue;
            census_thing(census, link->to)->alive = true;
            vec_push(&proof->stack, link->to);
        }
    }
}

static void add_freed(struct proof *proof, thing_id id) {
    census_thing(proof->census, id)->freed = true;
    vec_push(&proof->freed, id);
}

/* The dead, and whatever might have no other owner. It errs on the side of more. */
static void find_freed(struct proof *proof) {
    struct census *census = proof->census;
    proof->freed.count = 0;
    for (thing_id id = 1; id < census->things.count; id++) {
        census_thing(census, id)->from_freed = 0;
        census_thing(census, id)->freed = false;
        if (!census_thing(census, id)->alive) add_freed(proof, id);
    }
    size_t judged = census->things.count;
    for (size_t i = 0; i < proof->freed.count && !census->incomplete; i++) {
        scanned_links_add(census, proof->freed.items[i]);
        census_each_link(link, census, proof->freed.items[i]) {
            struct thing *target = census_thing(census, link->to);
            target->from_freed += link->sort != LINK_HALF;
            if (!target->freed && link->sort != LINK_HALF && target->from_freed >= target->count)
                add_freed(proof, link->to);
        }
    }
    for (size_t id = judged; id < census->things.count; id++) census->things.items[id].alive = true;
}

static void index_owners(struct proof *proof) {
    const struct census *census = proof->census;
    vec_free(&proof->owners.first);
    vec_resize(&proof->owners.first, census->things.count);
    vec_resize(&proof->owners.next, census->links.count);
    for (uint32_t i = 0; i < census->links.count; i++) {
        const struct link *link = &census->links.items[i];
        if (!census_thing(census, link->from)->freed || !census_thing(census, link->to)->freed) continue;
        proof->owners.next.items[i] = proof->owners.first.items[link->to];
        proof->owners.first.items[link->to] = i + 1;
    }
}

/* Marks the things on the stack, and all that leads to them among what would be freed. */
static void mark_owners(struct proof *proof, byte_vec *marks) {
    vec_free(marks);
    vec_resize(marks, proof->census->things.count);
    vec_each(const thing_id, id, &proof->stack) marks->items[*id] = 1;
    while (proof->stack.count) {
        for (uint32_t link = proof->owners.first.items[vec_pop(&proof->stack)]; link;
             link = proof->owners.next.items[link - 1]) {
            thing_id owner = proof->census->links.items[link - 1].from;
            if (!marks->items[owner]) vec_push(&proof->stack, owner);
            marks->items[owner] = 1;
        }
    }
}

bool proof_is_accumulator(const struct census *census, const struct thing *thing) {
    const char *name = thing->kind == THING_NODE ? rtti_name(&census->memory, thing->address) : NULL;
    return name && text_ends_with(name, "AccumulateGradE");
}

/* One from before a late start has no known size, and so may hold anything. */
static bool is_unread(const struct thing *thing) {
    return thing->kind != THING_PYTHON && thing->kind != THING_OTHER && !thing->size;
}

/* Values aside, a bare tensor or node is the same as one that is made anew. */
bool proof_has_state(const struct census *census, const struct thing *thing) {
    if (thing->kind != THING_PYTHON) return thing->is_hook;
    PyObject *object = (PyObject *)thing->address;
    if (PyDict_Check(object)) return PyDict_GET_SIZE(object) > 0;
    return !torch_wrapper_of(census->torch, Py_TYPE(object));
}

/* A base class lists its subclasses weakly, and the collector pays that no heed either. */
bool proof_is_weakly_reached(const struct census *census, thing_id id) {
    const struct thing *thing = census_thing(census, id);
    if (thing->kind == THING_PYTHON) {
        PyObject *object = (PyObject *)thing->address;
        for (const PyWeakReference *weak = PyType_Check(object) ? NULL : cpython_weak_references(object); weak;
             weak = weak->wr_next) {
            if (models_own_reference(weak)) continue;
            if (!census_thing(census, map_get(&census->thing_at, (uintptr_t)weak))->freed) return true;
        }
        return false;
    }
    /* A stale word could pass for its leaf's weak pointer, and this is the case that matters most. */
    if (proof_is_accumulator(census, thing)) {
        census_each_link(link, census, id) {
            const struct thing *leaf = census_thing(census, link->to);
            if (leaf->kind == THING_TENSOR && leaf->alive) return true;
        }
    }
    return thing->weak && thing->from_freed < thing->count + thing->weak;
}

static const char *objection_to(const struct proof *proof, thing_id id) {
    const struct thing *thing = census_thing(proof->census, id);
    if (is_unread(thing)) return "it owns an object from before Stanch started, which cannot be examined";
    if (thing->kind == THING_PYTHON && Py_TYPE((PyObject *)thing->address)->tp_del)
        return "it owns an object with an old-style finalizer";
    if (proof->leads_to_state.items[id] && proof_is_weakly_reached(proof->census, id))
        return "a live object has a weak pointer to a part of it that has hooks or other state";
    return NULL;
}

/* Spares each dead thing that leads to something which must stay. */
static const char *spare(struct proof *proof) {
    struct census *census = proof->census;
    index_owners(proof);
    vec_each(const thing_id, id, &proof->freed) {
        if (proof_has_state(census, census_thing(census, *id))) vec_push(&proof->stack, *id);
    }
    mark_owners(proof, &proof->leads_to_state);
    const char *reason = NULL;
    vec_each(const thing_id, id, &proof->freed) {
        const char *objection = objection_to(proof, *id);
        if (objection) vec_push(&proof->stack, *id);
        if (objection) reason = objection;
    }
    byte_vec spared = {0};
    mark_owners(proof, &spared);
    vec_each(const thing_id, id, &proof->freed) census_thing(census, *id)->spared |= spared.items[*id];
    vec_free(&spared);
    return reason;
}

const char *proof_judge(struct census *census) {
    struct proof proof = {.census = census};
    const char *reason = NULL;
    for (const char *objection = ""; objection && census->things.count;) {
        mark_alive(&proof);
        find_freed(&proof);
        objection = census->incomplete ? NULL : spare(&proof);
        if (objection) reason = objection;
    }
    vec_free(&proof.stack);
    vec_free(&proof.freed);
    vec_free(&proof.owners.first);
    vec_free(&proof.owners.next);
    vec_free(&proof.leads_to_state);
    return reason;
}
