/* What a thing that would be freed may own besides: whatever its other words point to. */
#include "foreign/cpython/cpython.h"

#include "agent/contain/census.h"

#include "agent/ledger/ledger.h"
#include "foreign/cxx/cxx.h"

/* A larger block is data, or the table of something that lives. */
enum { LARGEST_SCANNED = 1 << 16 };

static const mappings *memory;

static bool is_readable(uintptr_t address, size_t size) { return mappings_cover(memory, address, size); }

static thing_id add_other(struct census *census, uintptr_t address, struct thing thing) {
    thing.kind = THING_OTHER;
    vec_push(&census->things, thing);
    return *map_slot(&census->thing_at, address) = (thing_id)census->things.count - 1;
}

static enum thing_kind kind_of(const struct census *census, uintptr_t object) {
    static const enum thing_kind kinds[] = {
        [FAMILY_TENSOR] = THING_TENSOR, [FAMILY_STORAGE] = THING_STORAGE, [FAMILY_NODE] = THING_NODE};
    enum torch_family family =
        rtti_name(&census->memory, object) ? torch_family_of(&census->memory, object) : FAMILY_NONE;
    return family == FAMILY_NONE || family == FAMILY_AUTOGRAD_META ? THING_OTHER : kinds[family];
}

static uintptr_t managed_by(const struct census *census, uintptr_t control, size_t size, enum control_kind sort) {
    if (sort == CONTROL_IN_PLACE) return size > CONTROL_PAYLOAD ? control + CONTROL_PAYLOAD : 0;
    for (size_t offset = CONTROL_PAYLOAD; offset + WORD <= size; offset += WORD) {
        uintptr_t object = word_at(control + offset);
        if (object % WORD == 0 && shadow_get(object).size >= WORD && kind_of(census, object) == THING_NODE)
            return object;
    }
    return 0;
}

static thing_id thing_of_block(struct census *census, uintptr_t address, size_t size) {
    const char *name = size >= 2 * WORD ? rtti_name(&census->memory, address) : NULL;
    struct thing thing = {.address = address, .size = size <= LARGEST_SCANNED ? (uint32_t)size : 0};
    thing.is_hook = name && (strstr(name, "Hook") || strstr(name, "Anomaly"));
    enum control_kind control = name ? rtti_control_kind(name) : CONTROL_NONE;
    if (control) {
        uintptr_t object = managed_by(census, address, size, control);
        if (object && kind_of(census, object) == THING_NODE) return census_native(census, object, address, THING_NODE);
        thing.count = half_word_at(address + CONTROL_STRONG);
        return thing.count ? add_other(census, address, thing) : 0;
    }
    enum thing_kind kind = name ? kind_of(census, address) : THING_OTHER;
    /* Of a shared_ptr's two words, the one to the control block is the reference. */
    if (kind == THING_NODE && census->torch->nodes_are_shared) return 0;
    if (kind != THING_OTHER) return census_native(census, address, 0, kind);
    if (name && torch_is_intrusive(&census->memory, address)) thing.count = torch_strong_count(census->torch, address);
    return add_other(census, address, thing);
}

static bool is_type(uintptr_t address) {
    for (int depth = 0; depth < 4 && address % WORD == 0 && is_readable(address, sizeof(PyTypeObject)); depth++) {
        if (address == (uintptr_t)&PyType_Type) return true;
        address = (uintptr_t)Py_TYPE((PyObject *)address);
    }
    return false;
}

/* Only an object on the collector's lists is certainly one, and may be asked for its references. */
static thing_id thing_of_object(struct census *census, uintptr_t address) {
    PyObject *object = (PyObject *)address;
    if (address % (2 * WORD) || !is_readable(address, sizeof(PyObject)) || word_at(address) - 1 >= INT32_MAX / 4 ||
        !is_type(word_at(address + WORD)))
        return 0;
    if (PyType_IS_GC(Py_TYPE(object)) && cpython_is_linked(object, is_readable)) return census_python(census, object);
    size_t size = (size_t)Py_TYPE(object)->tp_basicsize;
    if (size > LARGEST_SCANNED || !is_readable(address, size)) return 0;
    return add_other(census, address,
                     (struct thing){.address = address, .size = (uint32_t)size, .count = (uint32_t)Py_REFCNT(object)});
}

struct question {
    uint32_t site;
    bool on_host;
};

static void find_space(void *argument) {
    struct question *question = argument;
    question->on_host = timeline_space(&agent.timeline, question->site) == SPACE_HOST;
}

static bool is_on_host(uint32_t site) {
    struct question question = {site, false};
    agent_locked_briefly(find_space, &question);
    return question.on_host;
}

/* A stale word often points at one. It belongs to its thread, and all that it leads to would seem to go with the dead.
 */
static bool is_thread_state(uintptr_t address) {
    PyThreadState *thread = PyInterpreterState_ThreadHead(PyInterpreterState_Main());
    while (thread && (uintptr_t)thread != address) thread = PyThreadState_Next(thread);
    return thread != NULL;
}

static thing_id thing_at(struct census *census, uintptr_t address) {
    if (address % WORD || address < 4 * KIB || address >> 48) return 0;
    thing_id id = map_get(&census->thing_at, address);
    if (!id) id = thing_of_object(census, address);
    struct live_block block = id ? (struct live_block){0} : shadow_get(address);
    if (!block.site || block.site == SITE_ARENAS || is_thread_state(address)) return id;
    return is_on_host(block.site) && is_readable(address, block.size) ? thing_of_block(census, address, block.size) : 0;
}

/* CPython's own types report all that they own. An extension's may hide some in its fields. */
static size_t unreported_size(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    PyTypeObject *base = type;
    while (base->tp_base && PyType_HasFeature(base, Py_TPFLAGS_HEAPTYPE) && base->tp_dealloc == type->tp_dealloc &&
           strchr(base->tp_name, '.') == NULL)
        base = base->tp_base;
    bool is_builtin =
        !PyType_HasFeature(base, Py_TPFLAGS_HEAPTYPE) &&
        (!strchr(base->tp_name, '.') || strstr(base->tp_name, "collections.") || strstr(base->tp_name, "weakref."));
    return is_builtin && !PyCapsule_CheckExact(object) ? 0 : (size_t)base->tp_basicsize;
}

/* What tp_traverse reported has a link, but no word of its own among the sure ones. */
static bool is_linked_already(const struct census *census, thing_id from, thing_id to) {
    census_each_link(link, census, from) {
        if (link->to == to) return true;
    }
    return false;
}

void scanned_links_add(struct census *census, thing_id id) {
    census_follow(census, id);
    struct thing thing = *census_thing(census, id);
    if (thing.scanned || census->incomplete) return;
    census_thing(census, id)->scanned = true;
    memory = &census->memory;
    bool is_python = thing.kind == THING_PYTHON;
    uintptr_t end = thing.address + (is_python ? unreported_size((PyObject *)thing.address) : thing.size);
    uintptr_t data = thing.kind == THING_STORAGE ? word_at(thing.address + census->torch->storage.data) : 0;
    uintptr_t weak_list = is_python ? (uintptr_t)cpython_weak_references((PyObject *)thing.address) : 0;
    for (uintptr_t at = thing.address + (is_python ? sizeof(PyObject) : 0); at + WORD <= end; at += WORD) {
        uintptr_t word = word_at(at);
        thing_id to =
            word == data || word == weak_list || map_get(&census->sure_words, at) ? 0 : thing_at(census, word);
        if (to && !(is_python && is_linked_already(census, id, to))) census_link_to(census, id, to, LINK_MAYBE, 0);
    }
}
