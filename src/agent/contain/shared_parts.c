#include "foreign/cpython/cpython.h"

#include "agent/contain/shared_parts.h"

#include "agent/contain/proof.h"
#include "foreign/cxx/cxx.h"

/* What is kept is never freed, so its address stays its own. */
static struct map kept;

/* A node's hooks hang from it, or from a vector's buffer. A tensor's attributes hang from its dictionary. */
static bool leads_to_state(struct census *census, thing_id id) {
    id_vec near = {0};
    vec_push(&near, id);
    bool found = false;
    for (size_t depth = 0, next = 0; depth < 2; depth++) {
        for (size_t end = near.count; next < end; next++) {
            scanned_links_add(census, near.items[next]);
            census_each_link(link, census, near.items[next]) {
                const struct thing *part = census_thing(census, link->to);
                found |= part->is_hook || (part->kind == THING_PYTHON && PyDict_Check((PyObject *)part->address) &&
                                           proof_has_state(census, part));
                if (part->kind == THING_OTHER) vec_push(&near, link->to);
            }
        }
    }
    vec_free(&near);
    return found;
}

static void keep_object(const struct census *census, PyObject *object) {
    const struct wrapper_layout *wrapper = torch_wrapper_of(census->torch, Py_TYPE(object));
    bool owned_by_native = wrapper && wrapper->ownership == OWNS_ONE_WAY && Py_REFCNT(object) == 1;
    if (!owned_by_native && !(*map_slot(&kept, (uintptr_t)object))++) Py_INCREF(object);
}

/* Another node owns it too, so this is not the rise from one to two that a Python object must be told of. */
static void keep_node(const struct census *census, const struct thing *node) {
    uintptr_t count = node->control ? node->control + CONTROL_STRONG : node->address + census->torch->strong_count;
    if (!(*map_slot(&kept, node->address))++) __atomic_fetch_add((uint32_t *)count, 1, __ATOMIC_SEQ_CST);
}

static void consider(struct census *census, struct link link) {
    struct thing owner = *census_thing(census, link.from);
    struct thing part = *census_thing(census, link.to);
    if (part.kind == THING_PYTHON) {
        if (owner.freed && proof_is_weakly_reached(census, link.to) &&
            (proof_has_state(census, &part) || leads_to_state(census, link.to)))
            keep_object(census, (PyObject *)part.address);
    } else if (proof_is_accumulator(census, &part) && leads_to_state(census, link.to)) {
        if (owner.kind == THING_NODE) keep_node(census, &part);
        if (owner.kind == THING_PYTHON) keep_object(census, (PyObject *)owner.address);
    }
}

/* Beyond the dead it follows only autograd's history, which does not change. A live container may drop what it has. */
void shared_parts_keep(struct census *census) {
    id_vec waiting = {0};
    byte_vec seen = {0};
    vec_resize(&seen, census->things.count);
    for (thing_id id = 1; id < seen.count; id++) {
        if (census_thing(census, id)->freed) vec_push(&waiting, id);
    }
    while (waiting.count) {
        thing_id id = vec_pop(&waiting);
        for (uint32_t number = census_thing(census, id)->first_link; number;) {
            struct link link = *census_link(census, number);
            number = link.next;
            const struct thing *part = census_thing(census, link.to);
            if (link.sort == LINK_MAYBE || link.to >= seen.count || part->freed) continue;
            bool is_history = part->kind == THING_NODE || part->kind == THING_TENSOR ||
                              (part->kind == THING_PYTHON && census_thing(census, id)->freed &&
                               torch_wrapper_of(census->torch, Py_TYPE((PyObject *)part->address)));
            if (is_history && !seen.items[link.to]) vec_push(&waiting, link.to);
            seen.items[link.to] |= is_history;
            consider(census, link);
        }
    }
    vec_free(&waiting);
    vec_free(&seen);
}
