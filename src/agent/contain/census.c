#include "foreign/cpython/cpython.h"

#include "agent/contain/census.h"

#include "agent/core/allocator_table.h"
#include "agent/ledger/ledger.h"
#include "foreign/cxx/cxx.h"

/* To stop early is always safe: what is not followed makes its targets look held from outside. */
enum { MOST_THINGS = 1 << 20, MOST_REFERENCES = 256, MOST_TO_A_CLASS = 16, LONGEST_FOLLOWED = 4096 };

static thing_id add(struct census *census, uintptr_t key, struct thing thing) {
    if (!census->things.count) vec_resize(&census->things, 1);
    vec_push(&census->things, thing);
    thing_id id = *map_slot(&census->thing_at, key) = (thing_id)census->things.count - 1;
    vec_push(&census->waiting, id);
    return id;
}

thing_id census_python(struct census *census, PyObject *object) {
    thing_id known = object ? map_get(&census->thing_at, (uintptr_t)object) : 0;
    if (known || !object || cpython_is_immortal(object) || PyUnicode_CheckExact(object) || PyLong_CheckExact(object))
        return known;
    return add(
        census, (uintptr_t)object,
        (struct thing){.address = (uintptr_t)object, .count = (uint32_t)Py_REFCNT(object), .kind = THING_PYTHON});
}

/* While there are strong references, they hold one weak reference between them. */
thing_id census_native(struct census *census, uintptr_t address, uintptr_t control, enum thing_kind kind) {
    uintptr_t key = control ? control : address;
    thing_id known = address ? map_get(&census->thing_at, key) : 0;
    if (known || !address) return known;
    struct thing thing = {
        .address = address, .control = control, .size = (uint32_t)shadow_get(address).size, .kind = (uint8_t)kind};
    if (control && address == control + CONTROL_PAYLOAD && shadow_get(control).site)
        thing.size = (uint32_t)shadow_get(control).size - CONTROL_PAYLOAD;
    thing.count = control ? half_word_at(control + CONTROL_STRONG) : torch_strong_count(census->torch, address);
    thing.weak = control ? half_word_at(control + CONTROL_WEAK) : torch_weak_count(census->torch, address);
    thing.weak -= thing.weak > 0;
    return thing.count ? add(census, key, thing) : 0;
}

void census_link_to(struct census *census, thing_id from, thing_id to, enum link_sort sort, uintptr_t word) {
    if (!to || (word && (*map_slot(&census->sure_words, word))++)) return;
    vec_push(&census->links, (struct link){from, to, census_thing(census, from)->first_link, (uint8_t)sort});
    census_thing(census, from)->first_link = (uint32_t)census->links.count;
    census_thing(census, to)->sure += sort == LINK_SURE;
}

struct visit {
    struct census *census;
    thing_id from;
};

/* A function's globals are a module's, and lead to everything. */
static int add_reported(PyObject *target, void *argument) {
    const struct visit *visit = argument;
    PyObject *source = (PyObject *)census_thing(visit->census, visit->from)->address;
    size_t waiting = visit->census->waiting.count;
    census_link_to(visit->census, visit->from, census_python(visit->census, target), LINK_SURE, 0);
    if (PyFunction_Check(source) && target == PyFunction_GET_GLOBALS(source)) visit->census->waiting.count = waiting;
    return 0;
}

void census_follow(struct census *census, thing_id id) {
    struct thing *thing = census_thing(census, id);
    census->incomplete |= !allocator_table_holds_frees(HOLD_FOR_PROOF) || census->things.count > 2 * MOST_THINGS;
    if (thing->followed || thing->kind == THING_OTHER || census->incomplete) return;
    thing->followed = true;
    if (thing->kind != THING_PYTHON) {
        torch_links_of_native(census, id);
        return;
    }
    PyObject *object = (PyObject *)thing->address;
    const struct wrapper_layout *wrapper = torch_wrapper_of(census->torch, Py_TYPE(object));
    if (wrapper) {
        torch_links_of_wrapper(census, id, wrapper);
    } else if (PyObject_IS_GC(object) && Py_TYPE(object)->tp_traverse) {
        Py_TYPE(object)->tp_traverse(object, add_reported, &(struct visit){census, id});
    }
}

static bool is_plainly_the_jobs(const struct thing *thing) {
    if (thing->kind != THING_PYTHON) return false;
    PyObject *object = (PyObject *)thing->address;
    if (PyModule_Check(object) || thing->count > (PyType_Check(object) ? MOST_TO_A_CLASS : MOST_REFERENCES))
        return true;
    if (PyDict_Check(object)) return PyDict_GET_SIZE(object) > LONGEST_FOLLOWED;
    return (PyList_Check(object) || PyTuple_Check(object)) && Py_SIZE(object) > LONGEST_FOLLOWED;
}

void census_explore(struct census *census) {
    while (census->waiting.count && census->things.count < MOST_THINGS) {
        thing_id id = vec_pop(&census->waiting);
        if (!is_plainly_the_jobs(census_thing(census, id))) census_follow(census, id);
    }
}

void census_free(struct census *census) {
    vec_free(&census->memory);
    vec_free(&census->things);
    vec_free(&census->links);
    vec_free(&census->waiting);
    map_free(&census->thing_at);
    map_free(&census->sure_words);
}
