#include "agent/api/held_objects.h"

#include "base/map.h"

struct search {
    struct map unseen;
    PyObject **held;
    Py_ssize_t count;
};

static int reach(PyObject *object, void *context) {
    struct search *search = context;
    struct map_entry *entry = map_probe(&search->unseen, (uintptr_t)object);
    if (!entry->value) return 0;
    entry->value = 0;
    search->held[search->count++] = object;
    return 0;
}

static void follow(struct search *search, PyObject *object) { Py_TYPE(object)->tp_traverse(object, reach, search); }

static void follow_if_frozen(void *search, PyObject *object, bool frozen) {
    if (frozen) follow(search, object);
}

static PyObject *find(struct search *search, PyObject *young) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(young); i++) {
        uintptr_t address = (uintptr_t)PyList_GET_ITEM(young, i);
        *map_probe(&search->unseen, address) = (struct map_entry){address, 1, true};
    }
    cpython_each_tracked(follow_if_frozen, search);
    for (Py_ssize_t i = 0; i < search->count; i++) follow(search, search->held[i]);
    PyObject *held = PyList_New(search->count);
    for (Py_ssize_t i = 0; held && i < search->count; i++) {
        Py_INCREF(search->held[i]);
        PyList_SET_ITEM(held, i, search->held[i]);
    }
    return held;
}

/* The agent's own memory needs its lock, under which no tp_traverse may run. Nearly every probe misses, so the map is
 * sparse. */
PyObject *held_objects_among(PyObject *young) {
    enum { SLOTS_PER_OBJECT = 8 };
    size_t count = (size_t)PyList_GET_SIZE(young);
    struct search search = {.unseen.capacity = 1, .held = (PyObject **)PyMem_RawCalloc(count, sizeof(PyObject *))};
    while (search.unseen.capacity < SLOTS_PER_OBJECT * count) search.unseen.capacity *= 2;
    search.unseen.entries = PyMem_RawCalloc(search.unseen.capacity, sizeof(struct map_entry));
    PyObject *held = search.held && search.unseen.entries ? find(&search, young) : PyErr_NoMemory();
    PyMem_RawFree(search.unseen.entries);
    PyMem_RawFree((void *)search.held);
    return held;
}
