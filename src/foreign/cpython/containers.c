/* The bounds that the standard library's containers declare, and PyTorch's table of shared storages. No header has
 * these structs. The fields that are read here have the same places from 3.9 to 3.15. */
#include "foreign/cpython/cpython.h"

#include "base/text.h"

struct deque {
    PyVarObject head;
    void *left_block, *right_block;
    Py_ssize_t left_index, right_index;
    size_t state;
    Py_ssize_t maxlen;
};

struct lru_cache {
    PyObject head;
    void *previous, *next;
    Py_hash_t hash;
    PyObject *key, *result;
    void *wrapper;
    int typed;
    PyObject *cache;
    Py_ssize_t hits;
    PyObject *function;
    Py_ssize_t maxsize;
};

static bool reads(PyObject *string, const char *ascii) {
    return string && PyUnicode_Check(string) && PyUnicode_IS_COMPACT_ASCII(string) &&
           text_equal(PyUnicode_DATA(string), ascii);
}

/* A look-up would need a str for the key, and might call another key's __eq__. */
static PyObject *value_in(PyObject *dict, const char *name) {
    PyObject *key = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t position = 0; dict && PyDict_Next(dict, &position, &key, &value);) {
        if (reads(key, name)) return value;
    }
    return NULL;
}

static enum container_sort own_sort(const PyTypeObject *type) {
    size_t size = (size_t)type->tp_basicsize;
    if (text_equal(type->tp_name, "collections.deque") && size >= sizeof(struct deque)) return CONTAINER_DEQUE;
    if (text_equal(type->tp_name, "functools._lru_cache_wrapper") && size >= sizeof(struct lru_cache))
        return CONTAINER_LRU_CACHE;
    if (text_equal(type->tp_name, "SharedCache") &&
        reads(value_in(type->tp_dict, "__module__"), "torch.multiprocessing.reductions"))
        return CONTAINER_SHARED_CACHE;
    PyObject *module = text_equal(type->tp_name, "Queue") ? value_in(type->tp_dict, "__module__") : NULL;
    if (reads(module, "queue")) return CONTAINER_QUEUE;
    return reads(module, "asyncio.queues") ? CONTAINER_ASYNCIO_QUEUE : CONTAINER_OTHER;
}

/* With a mixin, a queue's class is not on the chain of tp_base. */
enum container_sort cpython_container_sort(const PyTypeObject *type) {
    enum container_sort sort = CONTAINER_OTHER;
    for (Py_ssize_t i = 0; !sort && type->tp_mro && i < PyTuple_GET_SIZE(type->tp_mro); i++)
        sort = own_sort((PyTypeObject *)PyTuple_GET_ITEM(type->tp_mro, i));
    return sort;
}

bool cpython_is_a(PyObject *object, const char *module, const char *name) {
    PyObject *bases = PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE) ? Py_TYPE(object)->tp_mro : NULL;
    for (Py_ssize_t i = bases ? PyTuple_GET_SIZE(bases) : 0; i-- > 0;) {
        const PyTypeObject *base = (PyTypeObject *)PyTuple_GET_ITEM(bases, i);
        if (text_equal(base->tp_name, name) && reads(value_in(base->tp_dict, "__module__"), module)) return true;
    }
    return false;
}

struct search {
    const char *name;
    PyObject *value;
};

static void match_attribute(void *context, PyObject *name, PyObject *value, bool owned) {
    struct search *search = context;
    if (owned && reads(name, search->name)) search->value = value;
}

PyObject *cpython_attribute(PyObject *object, const char *name) {
    struct search search = {name, value_in(cpython_instance_dict(object), name)};
    if (!search.value) cpython_each_inline_attribute(object, (struct reference_visitor){match_attribute, &search});
    return search.value;
}

/* A queue only compares its maxsize, so 1e4 serves as well as an int. Neither way of reading one can raise. */
static double number_of(PyObject *number) {
    int overflow = 0;
    if (number && PyFloat_Check(number)) return PyFloat_AS_DOUBLE(number);
    return number && PyLong_Check(number) ? (double)PyLong_AsLongAndOverflow(number, &overflow) : 0;
}

static struct capacity queue_capacity(PyObject *queue, const char *store, const char *limit) {
    return (struct capacity){cpython_attribute(queue, store), number_of(cpython_attribute(queue, limit))};
}

static struct capacity cache_capacity(const struct lru_cache *cache) {
    if (!cache->cache || !PyDict_CheckExact(cache->cache)) return (struct capacity){0};
    return (struct capacity){cache->cache, (double)cache->maxsize};
}

struct capacity cpython_capacity(PyObject *object, enum container_sort sort) {
    switch (sort) {
    case CONTAINER_DEQUE: return (struct capacity){object, (double)((struct deque *)object)->maxlen};
    case CONTAINER_LRU_CACHE: return cache_capacity((struct lru_cache *)object);
    case CONTAINER_QUEUE: return queue_capacity(object, "queue", "maxsize");
    case CONTAINER_ASYNCIO_QUEUE: return queue_capacity(object, "_queue", "_maxsize");
    case CONTAINER_SHARED_CACHE: return (struct capacity){object, number_of(cpython_attribute(object, "limit"))};
    default: return (struct capacity){0};
    }
}
