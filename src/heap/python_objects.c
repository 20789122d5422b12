/* Tells Python objects from other memory, and gives each its node. */
#include "heap/python_walk.h"

#include "base/text.h"

enum { LONGEST_NAME = 96, LARGEST_PREHEADER = 48 };

name_id objects_name(struct walk *walk, PyObject *string) {
    char name[LONGEST_NAME];
    if (!string) return 0;
    /* cpython_text keeps room for a last character of four bytes. */
    if (PyUnicode_Check(string) && PyUnicode_IS_COMPACT_ASCII(string) &&
        PyUnicode_GET_LENGTH(string) + 5 <= LONGEST_NAME)
        return walk_constant_name(walk, PyUnicode_DATA(string));
    cpython_text(string, name, sizeof(name));
    return walk_name(walk, name);
}

/* The size of the nearest base whose tp_traverse is CPython's own and complete. */
static size_t builtin_size_of(PyTypeObject *type) {
    PyTypeObject *const builtins[] = {
        &PyDict_Type,          &PyList_Type,
        &PyTuple_Type,         &PySet_Type,
        &PyFrozenSet_Type,     &PyByteArray_Type,
        &PyType_Type,          &PyCell_Type,
        &PyFunction_Type,      &PyMethod_Type,
        &PyFrame_Type,         &PyGen_Type,
        &PyCoro_Type,          &PyAsyncGen_Type,
        &PyCFunction_Type,     &PyUnicode_Type,
        &PyBytes_Type,         &PyLong_Type,
        &PyFloat_Type,         &_PyWeakref_RefType,
        &_PyWeakref_ProxyType, &_PyWeakref_CallableProxyType,
    };
    for (; type; type = type->tp_base) {
        for (size_t i = 0; i < COUNT_OF(builtins); i++) {
            if (type == builtins[i]) return (size_t)type->tp_basicsize;
        }
    }
    return sizeof(PyObject);
}

static bool derives_from(PyTypeObject *type, const char *name) {
    while (type && !text_equal(type->tp_name, name)) type = type->tp_base;
    return type != NULL;
}

static enum node_role role_of(PyTypeObject *type) {
    if (type == &PyFunction_Type || type == &PyMethod_Type) return ROLE_FUNCTION;
    if (type == &PyCell_Type) return ROLE_PLUMBING;
    if (PyType_HasFeature(type, Py_TPFLAGS_TYPE_SUBCLASS)) return ROLE_CLASS;
    if (derives_from(type, "module")) return ROLE_MODULE;
    bool container = type->tp_flags & (Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_TUPLE_SUBCLASS | Py_TPFLAGS_DICT_SUBCLASS);
    container = container || derives_from(type, "set") || derives_from(type, "frozenset") ||
                derives_from(type, "collections.deque");
    return container ? ROLE_CONTAINER : ROLE_OBJECT;
}

static bool is_atom(const PyTypeObject *type) {
    return type == &PyUnicode_Type || type == &PyBytes_Type || type == &PyLong_Type || type == &PyFloat_Type ||
           type == &PyBool_Type || type == Py_TYPE(Py_None);
}

static struct type_facts learn_type(struct walk *walk, PyTypeObject *type) {
    struct type_facts facts = {
        .name = walk_name(walk, type == &PyCFunction_Type ? "built-in function" : text_after_last(type->tp_name, '.')),
        .role = role_of(type),
        .container = cpython_container_sort(type),
        .builtin_size = builtin_size_of(type),
        .wrapper = torch_wrapper_of(walk->heap->torch, type),
        .bound_by_pybind = derives_from(type, "pybind11_object"),
    };
    if (is_atom(type)) facts.kind = TYPE_ATOM;
    if (derives_from(type, "numpy.ndarray")) facts.kind = TYPE_ARRAY;
    if (facts.wrapper) {
        static const enum node_role roles[WRAPPER_KINDS] = {ROLE_TENSOR, ROLE_STORAGE, ROLE_AUTOGRAD, ROLE_AUTOGRAD};
        facts.role = roles[facts.wrapper - walk->heap->torch->wrappers];
    }
    return facts;
}

const struct type_facts *objects_type(struct walk *walk, PyTypeObject *type) {
    uint32_t index = map_get(&walk->types, (uintptr_t)type);
    if (!index) {
        struct type_facts facts = learn_type(walk, type);
        vec_push(&walk->type_facts, facts);
        index = *map_slot(&walk->types, (uintptr_t)type) = (uint32_t)walk->type_facts.count;
    }
    return &walk->type_facts.items[index - 1];
}

static bool is_type(const struct walk *walk, uintptr_t address) {
    if (is_atom((const PyTypeObject *)address) || map_get(&walk->types, address)) return true;
    /* A type's type is a metatype, and so on, which comes to `type` itself within a few steps. */
    for (int depth = 0; depth < 4; depth++) {
        if (address % WORD || !mappings_cover(&walk->memory, address, sizeof(PyTypeObject))) return false;
        PyTypeObject *type = (PyTypeObject *)address;
        if (!Py_REFCNT(type) || !(type->tp_flags & Py_TPFLAGS_READY)) return false;
        if (depth > 0 && !(type->tp_flags & Py_TPFLAGS_TYPE_SUBCLASS)) return false;
        if (type == &PyType_Type) return true;
        address = (uintptr_t)Py_TYPE(type);
    }
    return false;
}

/* A freed object has a count of zero, or a free list's pointer in its place. */
static bool looks_alive(const struct walk *walk, uintptr_t address) {
    return word_at(address) - 1 < INT32_MAX && is_type(walk, word_at(address + WORD));
}

/* A small number followed by a class, as in a tuple of classes, also looks alive. A real object's block is large enough
 * for it, and the collector's two words before it are either empty or a true link of a list. */
static bool fits(const struct walk *walk, PyObject *object, uint64_t block_size) {
    PyTypeObject *type = Py_TYPE(object);
    uint64_t least = PyUnicode_Check(object) ? sizeof(PyASCIIObject) : (uint64_t)type->tp_basicsize;
    if (block_size < cpython_preheader_size(type) + least) return false;
    if (!PyType_IS_GC(type))
        return type->tp_itemsize || PyUnicode_Check(object) || block_size <= least + LARGEST_PREHEADER;
    uintptr_t link = (uintptr_t)object - 2 * WORD;
    uintptr_t next = word_at(link) & ~(uintptr_t)3;
    if (!next) return word_at(link + WORD) <= 3;
    return next % WORD == 0 && mappings_cover(&walk->memory, next, 2 * WORD) &&
           (word_at(next + WORD) & ~(uintptr_t)3) == link;
}

static uint64_t estimate_size(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    uint64_t size = cpython_preheader_size(type) + (uint64_t)type->tp_basicsize;
    return PyTuple_Check(object) ? size + (uint64_t)Py_SIZE(object) * WORD : size;
}

static node_id add_object(struct walk *walk, PyObject *object, node_id block) {
    const struct type_facts *type = objects_type(walk, Py_TYPE(object));
    node_id id = block ? block : graph_add_node(walk->graph, (struct node){.size = estimate_size(object)});
    if (block) *walk_state(walk, block) = (struct block_state){.hosts_python = true};
    struct node *node = walk_node(walk, id);
    node->role = (uint8_t)type->role;
    node->type = type->name;
    node->count = (uint32_t)Py_REFCNT(object);
    node->flags = NODE_PYTHON | NODE_COUNTED;
    bool static_type = PyType_Check(object) && !PyType_HasFeature((PyTypeObject *)object, Py_TPFLAGS_HEAPTYPE);
    if (static_type || cpython_is_immortal(object)) node->flags |= NODE_ROOT;
    blocks_note_object(walk, (uintptr_t)object, id);
    vec_push(&walk->unread, (struct found_object){object, id});
    return id;
}

/* An int may be the only pointer to what ctypes allocated, or a C++ weak pointer, as in StorageWeakRef. It never
 * explains a strong count: id(), data_ptr() and _cdata give ints too, and those own nothing. */
struct edge objects_handle(const struct walk *walk, PyObject *object) {
    node_id block = PyLong_CheckExact(object) ? blocks_find_start(walk, PyLong_AsUnsignedLongLongMask(object)) : 0;
    if (!block || walk_state(walk, block)->hosts_python || walk_node(walk, block)->count) return (struct edge){0};
    return (struct edge){.to = block, .flags = walk_node(walk, block)->flags & NODE_COUNTED ? 0 : EDGE_INTERIOR};
}

node_id objects_node(struct walk *walk, PyObject *object) {
    if (!object) return 0;
    node_id id = blocks_find_object(walk, (uintptr_t)object);
    if (id) return id;
    if (is_atom(Py_TYPE(object)) && !objects_handle(walk, object).to) return 0;
    node_id block = blocks_find(walk, (uintptr_t)object);
    bool is_its_own = block && (uintptr_t)object - walk_block(walk, block)->address <= LARGEST_PREHEADER &&
                      !walk_state(walk, block)->hosts_python;
    return add_object(walk, object, is_its_own ? block : 0);
}

node_id objects_guess(struct walk *walk, uintptr_t address) {
    node_id id = blocks_find_object(walk, address);
    if (id || address % (2 * WORD) || !blocks_in_arena(walk, address) || !looks_alive(walk, address)) return id;
    PyObject *object = (PyObject *)address;
    if (is_atom(Py_TYPE(object)) && !PyLong_CheckExact(object)) return 0;
    const char *block = (char *)object - cpython_preheader_size(Py_TYPE(object));
    return cpython_starts_pooled_block(block) && fits(walk, object, cpython_pooled_size(block))
               ? objects_node(walk, object)
               : 0;
}

/* What rests on a free list is no part of a leak, and its words are stale. */
static void put_to_rest(struct walk *walk, node_id block) {
    walk_state(walk, block)->scan_size = 0;
    walk_node(walk, block)->site = 0;
}

static void put_table_to_rest(void *walk, const void *table) {
    node_id block = blocks_find(walk, (uintptr_t)table);
    if (block) put_to_rest(walk, block);
}

static void find_spare_tables(struct walk *walk, const void *unused) {
    (void)unused;
    cpython_each_spare_table(put_table_to_rest, walk);
}

struct cached_names {
    struct walk *walk;
    struct map entries_of_name;
};

static void see_cached_name(void *context, PyObject *name) {
    struct cached_names *names = context;
    uint32_t entries = ++*map_slot(&names->entries_of_name, (uintptr_t)name);
    node_id block = entries == Py_REFCNT(name) ? blocks_find(names->walk, (uintptr_t)name) : 0;
    if (block) put_to_rest(names->walk, block);
}

/* The cache of attribute lookups has a fixed size, so a name that only it keeps is no part of a leak either. */
static void find_cached_names(struct walk *walk, const void *unused) {
    (void)unused;
    struct cached_names names = {.walk = walk};
    cpython_each_cached_name(see_cached_name, &names);
    map_free(&names.entries_of_name);
}

/* Finds the objects that nothing may lead to, such as an array with a reference too many. */
static void find_in_block(struct walk *walk, const void *argument) {
    node_id id = *(const node_id *)argument;
    const struct heap_block *block = walk_block(walk, id);
    if (block->pooled && cpython_is_unlisted_spare_table((void *)block->address, walk_state(walk, id)->scan_size))
        put_to_rest(walk, id);
    for (size_t offset = 0; offset <= LARGEST_PREHEADER && offset + sizeof(PyObject) <= walk_state(walk, id)->scan_size;
         offset += 2 * WORD) {
        uintptr_t address = block->address + offset;
        bool dead = block->pooled && word_at(address) == 0 && is_type(walk, word_at(address + WORD));
        if (!dead && !looks_alive(walk, address)) continue;
        /* Python's debug hooks put two more words before each large block. */
        size_t preheader = cpython_preheader_size(Py_TYPE((PyObject *)address));
        if (offset != preheader && (block->pooled || offset != preheader + 2 * WORD)) continue;
        if (!dead && !fits(walk, (PyObject *)address, block->size)) continue;
        if (dead) {
            put_to_rest(walk, id);
        } else {
            add_object(walk, (PyObject *)address, id);
        }
        return;
    }
}

/* This process is a clone, so nothing is freed if the reference was the last. */
static PyObject *take_target(PyObject **reference) {
    PyObject *target = reference[0];
    bool is_argument = reference[1] == Py_True;
    reference[0] = Py_None;
    if (!cpython_is_immortal(target))
        Py_SET_REFCNT(target, Py_REFCNT(target) - 1 - (is_argument && CALLERS_KEEP_ARGUMENTS));
    return target;
}

void objects_find_in_blocks(struct walk *walk) {
    PyObject *target = walk->heap->target ? take_target((PyObject **)walk->heap->target) : NULL;
    guard_call(walk, find_spare_tables, NULL);
    guard_call(walk, find_cached_names, NULL);
    for (node_id id = 1; id <= walk->blocks.count; id++) {
        walk_fetch_ahead(walk, id);
        guard_call(walk, find_in_block, &id);
    }
    walk->graph->target = objects_node(walk, target);
    if (target && !walk->graph->target) walk->graph->target = add_object(walk, target, 0);
}

bool objects_is_pybind_entry(struct walk *walk, const struct heap_block *block) {
    if (block->size != 3 * WORD) return false;
    uintptr_t instance = word_at(block->address + 2 * WORD);
    if (!blocks_find_object(walk, instance) || !objects_type(walk, Py_TYPE((PyObject *)instance))->bound_by_pybind)
        return false;
    return word_at(instance + sizeof(PyObject)) == word_at(block->address + WORD);
}

bool objects_follow_keep_alive(struct walk *walk, const struct heap_block *block) {
    if (block->size != 5 * WORD) return false;
    uintptr_t instance = word_at(block->address + WORD);
    node_id nurse = blocks_find_object(walk, instance);
    node_id patients = nurse ? blocks_find_start(walk, word_at(block->address + 2 * WORD)) : 0;
    if (!patients || walk_state(walk, patients)->hosts_python ||
        !objects_type(walk, Py_TYPE((PyObject *)instance))->bound_by_pybind ||
        word_at(block->address + 4 * WORD) - walk_block(walk, patients)->address > walk_block(walk, patients)->size)
        return false;
    graph_add_edge(walk->graph, (struct edge){nurse, patients, 0, EDGE_OWNING, 0});
    return true;
}
