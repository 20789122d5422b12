/* The edges of Python objects. tp_traverse says what an object refers to; its fields say under which names; a scan
 * of what is left of its storage finds what an extension type does not report. */
#include "heap/python_walk.h"

#include <sys/param.h>

#include "base/text.h"
#include "foreign/cpython/cpython.h"
#include "trend/timeline.h"

/* Records hold short keys, but not the users' data that large dictionaries are keyed by. */
enum { LONGEST_KEY = 40, MOST_PLAIN_KEYS = 16 };
enum { MOST_FETCHED = 32, MOST_ALIASES = 1 << 16 };

struct reader {
    struct walk *walk;
    PyObject *object;
    node_id node;
    struct type_facts type;
    bool hides; /* its tp_traverse left out its attributes */
    bool has_key_nodes;
};

static struct mark *mark_of(struct walk *walk, node_id node) {
    if (node >= walk->marks.count) vec_resize(&walk->marks, walk->graph->nodes.count);
    return &walk->marks.items[node];
}

static node_id label_node(struct reader *reader, node_id node, name_id name, uint8_t flags) {
    if (!node) return 0;
    struct mark *mark = mark_of(reader->walk, node);
    if (mark->labelled_by != reader->node) *mark = (struct mark){reader->node, 0, name, flags, 0};
    return node;
}

/* Two variables or attributes may have one value, and each is then a reference under its own name. */
static void label_variable(struct reader *reader, node_id node, name_id name, uint8_t flags) {
    struct walk *walk = reader->walk;
    struct mark *mark = mark_of(walk, node);
    if (node && name && mark->labelled_by == reader->node && walk->aliases.count < MOST_ALIASES) {
        vec_push(&walk->aliases, (struct alias){name, mark->alias});
        mark->alias = (uint32_t)walk->aliases.count;
    }
    label_node(reader, node, name, flags);
}

static node_id label(struct reader *reader, PyObject *target, name_id name, uint8_t flags) {
    return label_node(reader, objects_node(reader->walk, target), name, flags);
}

static void label_field(struct reader *reader, PyObject *target, const char *name) {
    if (target) label(reader, target, walk_constant_name(reader->walk, name), 0);
}

/* A finished frame's slots may be stale, so a name goes only on what is already known to be an object. */
static void label_local(void *context, PyObject *name, PyObject *value, bool owned) {
    struct reader *reader = context;
    if (owned && objects_guess(reader->walk, (uintptr_t)value))
        label(reader, value, objects_name(reader->walk, name), 0);
}

static void label_attribute(void *context, PyObject *name, PyObject *value, bool owned) {
    struct reader *reader = context;
    node_id node = owned ? objects_node(reader->walk, value) : 0;
    if (node) label_variable(reader, node, objects_name(reader->walk, name), 0);
}

static void name_cell(void *context, PyObject *name, PyObject *cell, bool owned) {
    struct walk *walk = context;
    node_id node = owned ? objects_node(walk, cell) : 0;
    name_id detail = objects_name(walk, name);
    if (node) walk_node(walk, node)->detail = detail;
}

static void label_plumbing(struct reader *reader, PyObject *target) {
    node_id node = label(reader, target, 0, 0);
    if (node) walk_node(reader->walk, node)->role = ROLE_PLUMBING;
}

/* A class has a table of its subclasses, from the address of each to a weak reference. */
static bool is_subclass_entry(PyObject *key, PyObject *value) {
    if (!PyWeakref_CheckRefExact(value) || !PyLong_CheckExact(key)) return false;
    PyObject *referent = ((PyWeakReference *)value)->wr_object;
    return PyLong_AsUnsignedLongLongMask(key) == (uintptr_t)referent && PyType_Check(referent);
}

/* Each entry goes when its subclass does, so whatever holds those is the cause. */
static void excuse_subclass_entry(struct reader *reader, PyObject *key, PyObject *value) {
    struct walk *walk = reader->walk;
    const void *parts[] = {key, value, ((PyDictObject *)reader->object)->ma_keys};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        node_id block = blocks_find(walk, (uintptr_t)parts[i]);
        if (block) walk_node(walk, block)->site = SITE_NONE;
    }
}

static void label_dict(struct reader *reader) {
    bool small = PyDict_GET_SIZE(reader->object) <= MOST_PLAIN_KEYS;
    PyObject *key = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(reader->object, &position, &key, &value);) {
        node_id item = objects_node(reader->walk, value);
        if (item && is_subclass_entry(key, value)) excuse_subclass_entry(reader, key, value);
        if (item) {
            bool shown = PyUnicode_CheckExact(key) && PyUnicode_GET_LENGTH(key) <= LONGEST_KEY &&
                         (small || PyUnicode_CHECK_INTERNED(key));
            label_variable(reader, item, shown ? objects_name(reader->walk, key) : 0, EDGE_ITEM);
        }
        reader->has_key_nodes |= label(reader, key, 0, EDGE_KEY) != 0;
    }
}

static void label_members(struct reader *reader) {
    for (PyTypeObject *type = Py_TYPE(reader->object); type; type = type->tp_base) {
        for (const PyMemberDef *member = type->tp_members; member && member->name; member++) {
            if ((member->type != T_OBJECT && member->type != T_OBJECT_EX) || member->offset <= 0) continue;
            uintptr_t value = word_at((uintptr_t)reader->object + (size_t)member->offset);
            node_id node = value ? objects_guess(reader->walk, value) : 0;
            if (node) label_node(reader, node, walk_constant_name(reader->walk, member->name), 0);
        }
    }
}

static void set_detail(struct reader *reader, name_id detail) {
    walk_node(reader->walk, reader->node)->detail = detail;
}

static bool is_users(struct walk *walk, PyObject *file_name) {
    uint32_t *known = map_slot(&walk->files, (uintptr_t)file_name);
    if (!*known) *known = 1 + cpython_is_users_file(file_name);
    return *known == 2;
}

static void note_user_name(void *context, PyObject *name) {
    struct walk *walk = context;
    name_id id = objects_name(walk, name);
    *map_slot(&walk->user_names, id) = 1;
}

void references_note_user_code(struct walk *walk, PyCodeObject *code) {
    cpython_each_assigned_attribute(code, note_user_name, walk);
    mentions_add_shared(walk, code);
}

/* What is compiled from a string belongs to whoever owns its globals. */
static bool is_generated_by_library(struct walk *walk, const PyFunctionObject *function) {
    PyObject *file = ((PyCodeObject *)function->func_code)->co_filename;
    return PyUnicode_CompareWithASCIIString(file, "<string>") == 0 &&
           !map_get(&walk->user_globals, (uintptr_t)function->func_globals);
}

static void read_function(struct reader *reader) {
    PyFunctionObject *function = (PyFunctionObject *)reader->object;
    PyCodeObject *code = (PyCodeObject *)function->func_code;
    set_detail(reader, objects_name(reader->walk, function->func_qualname));
    label_plumbing(reader, function->func_closure);
    label_field(reader, function->func_defaults, "__defaults__");
    label_field(reader, function->func_kwdefaults, "__kwdefaults__");
    cpython_each_free_variable(function, (struct reference_visitor){name_cell, reader->walk});
    if (!is_users(reader->walk, code->co_filename) || is_generated_by_library(reader->walk, function)) return;
    walk_node(reader->walk, reader->node)->flags |= NODE_USER;
    references_note_user_code(reader->walk, code);
}

static void label_special(struct reader *reader) {
    PyObject *object = reader->object;
    if (PyTuple_CheckExact(object) || PyCode_Check(object)) return;
    python_frame *frame = cpython_frame_of(object);
    if (frame && cpython_frame_code(frame)) {
        set_detail(reader, objects_name(reader->walk, cpython_frame_code(frame)->co_name));
        cpython_each_local(frame, (struct reference_visitor){label_local, reader});
    } else if (PyDict_Check(object)) {
        label_dict(reader);
    } else if (PyFunction_Check(object)) {
        read_function(reader);
    } else if (PyMethod_Check(object) && PyFunction_Check(PyMethod_GET_FUNCTION(object))) {
        set_detail(reader,
                   objects_name(reader->walk, ((PyFunctionObject *)PyMethod_GET_FUNCTION(object))->func_qualname));
    } else if (PyCFunction_Check(object)) {
        set_detail(reader, walk_constant_name(reader->walk, ((PyCFunctionObject *)object)->m_ml->ml_name));
        label_field(reader, ((PyCFunctionObject *)object)->m_self, "__self__");
    } else if (PyType_Check(object)) {
        set_detail(reader, walk_name(reader->walk, text_after_last(((PyTypeObject *)object)->tp_name, '.')));
    } else if (PyExceptionInstance_Check(object)) {
        label_field(reader, ((PyBaseExceptionObject *)object)->traceback, "__traceback__");
        label_field(reader, ((PyBaseExceptionObject *)object)->context, "__context__");
        label_field(reader, ((PyBaseExceptionObject *)object)->cause, "__cause__");
        label_field(reader, ((PyBaseExceptionObject *)object)->args, "args");
    } else if (PyTraceBack_Check(object)) {
        label_field(reader, (PyObject *)((PyTracebackObject *)object)->tb_next, "tb_next");
    }
}

static bool is_in_own_storage(const struct reader *reader, const PyObject *target) {
    for (size_t offset = WORD; offset < (size_t)Py_TYPE(reader->object)->tp_basicsize; offset += WORD) {
        if (word_at((uintptr_t)reader->object + offset) == (uintptr_t)target) return true;
    }
    return false;
}

static int add_reported(PyObject *target, void *context) {
    struct reader *reader = context;
    struct edge edge = {reader->node, objects_node(reader->walk, target), 0, EDGE_OWNING, EDGE_COLLECTOR};
    if (!edge.to) return 0;
    struct mark *mark = mark_of(reader->walk, edge.to);
    bool repeated = mark->reported_by == reader->node;
    mark->reported_by = reader->node;
    if (mark->labelled_by == reader->node) {
        if (repeated && mark->alias) {
            struct alias alias = reader->walk->aliases.items[mark->alias - 1];
            mark->label = alias.label;
            mark->alias = alias.next;
        }
        edge.label = mark->label;
        edge.flags |= mark->flags;
    } else if (reader->type.wrapper && (repeated || !is_in_own_storage(reader, target))) {
        /* PyTorch also reports what its C++ half owns. The scan of that half finds the real edge. */
        edge.strength = EDGE_BORROWED;
    } else if (reader->type.role == ROLE_CONTAINER) {
        edge.flags |= EDGE_ITEM;
    }
    graph_add_edge(reader->walk->graph, edge);
    return 0;
}

static void add_unreported(void *context, PyObject *name, PyObject *target, bool owned) {
    struct reader *reader = context;
    node_id node = owned ? objects_node(reader->walk, target) : 0;
    if (!node || mark_of(reader->walk, node)->reported_by == reader->node) return;
    mark_of(reader->walk, node)->reported_by = reader->node;
    reader->hides = true;
    graph_add_edge(reader->walk->graph,
                   (struct edge){reader->node, node, objects_name(reader->walk, name), EDGE_OWNING, 0});
}

/* A dictionary does not report keys that are strings, since they cannot be part of a cycle. */
static void add_string_keys(struct reader *reader) {
    PyObject *key = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(reader->object, &position, &key, NULL);) {
        node_id node = objects_node(reader->walk, key);
        if (!node || mark_of(reader->walk, node)->reported_by == reader->node) continue;
        graph_add_edge(reader->walk->graph, (struct edge){reader->node, node, 0, EDGE_OWNING, EDGE_KEY});
    }
}

/* A list's items, a dictionary's table: blocks whose pointers tp_traverse has already given. */
static void claim_storage(struct reader *reader, uintptr_t start, uintptr_t end) {
    for (uintptr_t at = start; at + WORD <= end; at += WORD) {
        node_id block = blocks_find(reader->walk, word_at(at));
        if (block && !walk_state(reader->walk, block)->hosts_python)
            natives_claim(reader->walk, reader->node, block, ROLE_PLUMBING);
    }
}

/* A string's flags fill half a word, and with half of an old pointer beside them may land in a large block. */
static size_t bytes_before_storage(PyObject *object) {
    return PyUnicode_Check(object) ? offsetof(PyASCIIObject, state) + WORD : sizeof(PyObject);
}

static size_t bytes_with_storage(const struct reader *reader) {
    PyObject *object = reader->object;
    if (PyUnicode_Check(object)) return PyUnicode_IS_COMPACT_ASCII(object) ? 0 : sizeof(PyCompactUnicodeObject);
    if (PyType_Check(object))
        return PyType_HasFeature((PyTypeObject *)object, Py_TPFLAGS_HEAPTYPE) ? sizeof(PyHeapTypeObject) : 0;
    bool has_storage = PyDict_Check(object) || PyList_Check(object) || PyByteArray_Check(object);
    if (has_storage) return reader->type.builtin_size;
    return reader->type.role == ROLE_CONTAINER && PyAnySet_Check(object) ? offsetof(PySetObject, table) + WORD : 0;
}

static void scan_extension_fields(struct reader *reader) {
    PyTypeObject *type = Py_TYPE(reader->object);
    const struct wrapper_layout *wrapper = reader->type.wrapper;
    if (type->tp_itemsize && reader->type.builtin_size > sizeof(PyObject)) return;
    for (size_t offset = reader->type.builtin_size; offset + WORD <= (size_t)type->tp_basicsize; offset += WORD) {
        if ((Py_ssize_t)offset == type->tp_weaklistoffset || (wrapper && offset == wrapper->to_native)) continue;
        uintptr_t word = word_at((uintptr_t)reader->object + offset);
        untracked_see_word(reader->walk, reader->node, word);
        struct edge edge = natives_guess(reader->walk, word);
        struct mark *mark = mark_of(reader->walk, edge.to);
        if (!edge.to || edge.to == reader->node || mark->reported_by == reader->node) continue;
        if (mark->labelled_by == reader->node) edge.label = mark->label;
        edge.from = reader->node;
        graph_add_edge(reader->walk->graph, edge);
        if (!type->tp_traverse && (walk_node(reader->walk, edge.to)->flags & NODE_PYTHON)) {
            walk_node(reader->walk, reader->node)->flags |= NODE_OPAQUE;
        }
    }
}

static uint32_t length_of(PyObject *object) {
    if (PyDict_Check(object)) return (uint32_t)PyDict_GET_SIZE(object);
    return (uint32_t)(PyAnySet_Check(object) ? PySet_GET_SIZE(object) : Py_SIZE(object));
}

/* The bound goes on what holds the items. A cache's wrapper reports them as its own, so it has the bound as well. */
static void read_bound(struct reader *reader) {
    struct capacity capacity = cpython_capacity(reader->object, reader->type.container);
    node_id store = objects_node(reader->walk, capacity.store);
    if (!store || walk_node(reader->walk, store)->role != ROLE_CONTAINER) return;
    enum bound_kind kind = reader->type.container == CONTAINER_DEQUE ? BOUND_MAXLEN : BOUND_MAXSIZE;
    if (reader->type.container == CONTAINER_SHARED_CACHE) kind = BOUND_LIMIT;
    graph_declare_bound(walk_node(reader->walk, store), kind, capacity.limit);
    if (reader->type.container != CONTAINER_LRU_CACHE) return;
    graph_declare_bound(walk_node(reader->walk, reader->node), kind, capacity.limit);
    walk_node(reader->walk, reader->node)->length = length_of(capacity.store);
}

/* Its targets lie all over the heap. Asked for together, they take little longer to arrive than one. */
static void fetch_targets(const struct walk *walk, PyObject *object) {
    if (PyDict_Check(object)) {
        PyObject *key = NULL;
        PyObject *value = NULL;
        for (Py_ssize_t position = 0; position < MOST_FETCHED && PyDict_Next(object, &position, &key, &value);) {
            blocks_fetch_object(walk, (uintptr_t)key);
            blocks_fetch_object(walk, (uintptr_t)value);
        }
        return;
    }
    size_t words = (size_t)Py_TYPE(object)->tp_basicsize / WORD;
    if (PyTuple_Check(object)) words += (size_t)Py_SIZE(object);
    if (PyType_Check(object)) words = sizeof(PyTypeObject) / WORD;
    for (size_t i = sizeof(PyObject) / WORD; i < MIN(words, (size_t)MOST_FETCHED); i++)
        blocks_fetch_object(walk, word_at((uintptr_t)object + i * WORD));
}

static void add_part(void *context, PyObject *name, PyObject *part, bool owned) {
    (void)name, (void)owned;
    struct reader *reader = context;
    node_id node = objects_node(reader->walk, part);
    if (!node || (walk_node(reader->walk, node)->flags & NODE_ROOT)) return;
    if (PyBytes_Check(part)) walk_node(reader->walk, node)->role = ROLE_PLUMBING;
    graph_add_edge(reader->walk->graph, (struct edge){reader->node, node, 0, EDGE_OWNING, 0});
}

static void read_object(struct walk *walk, const void *argument) {
    struct found_object found = *(const struct found_object *)argument;
    PyObject *object = found.object;
    struct reader reader = {walk, object, found.node, *objects_type(walk, Py_TYPE(object)), false, false};
    uintptr_t address = (uintptr_t)object;
    walk->aliases.count = 0;
    claim_storage(&reader, address + bytes_before_storage(reader.object), address + bytes_with_storage(&reader));
    if (reader.type.kind == TYPE_ATOM) {
        struct edge handle = objects_handle(walk, object);
        handle.from = found.node;
        if (handle.to) graph_add_edge(walk->graph, handle);
        return;
    }
    fetch_targets(walk, object);
    if (reader.type.role == ROLE_CONTAINER) walk_node(walk, found.node)->length = length_of(object);
    /* The two words that come before the collector's may point to an instance's attributes. */
    if (cpython_preheader_size(Py_TYPE(object)) > 2 * WORD)
        claim_storage(&reader, address - 4 * WORD, address - 2 * WORD);

    PyObject *dict = cpython_instance_dict(object);
    label_plumbing(&reader, dict);
    label_special(&reader);
    cpython_each_inline_attribute(object, (struct reference_visitor){label_attribute, &reader});
    label_members(&reader);
    if (PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_HEAPTYPE))
        label_field(&reader, (PyObject *)Py_TYPE(object), "__class__");
    size_t first_edge = walk->graph->edges.count;
    if (PyObject_IS_GC(object) && Py_TYPE(object)->tp_traverse &&
        !traverse_object(walk, found, add_reported, &reader)) {
        /* Half an answer may be a wrong one. The scan below takes its place. */
        while (walk->graph->edges.count > first_edge) mark_of(walk, vec_pop(&walk->graph->edges).to)->reported_by = 0;
    }
    if (PyFrame_Check(object)) roots_read_suspended(walk, found);

    /* In some releases a tensor reports nothing at all while C++ also holds it. */
    add_unreported(&reader, NULL, dict, true);
    if (!dict) cpython_each_inline_attribute(object, (struct reference_visitor){add_unreported, &reader});
    if (reader.has_key_nodes) add_string_keys(&reader);
    cpython_each_unreported_part(object, (struct reference_visitor){add_part, &reader});
    if (reader.type.wrapper) {
        torch_edges_from_wrapper(walk, found, reader.type.wrapper, reader.hides);
        mark_of(walk, walk->graph->edges.count ? vec_last(&walk->graph->edges)->to : 0)->reported_by = found.node;
    }
    if (reader.type.kind == TYPE_ARRAY) {
        arrays_read(walk, found);
    } else {
        scan_extension_fields(&reader);
    }
    if (reader.type.container) read_bound(&reader);
}

void references_read_all(struct walk *walk) {
    while (walk->unread.count) {
        struct found_object found = vec_pop(&walk->unread);
        if (walk->unread.count > FETCHED_AHEAD) {
            const char *soon = (const char *)walk->unread.items[walk->unread.count - FETCHED_AHEAD].object;
            __builtin_prefetch(soon);
            __builtin_prefetch(soon + 64);
        }
        guard_call(walk, read_object, &found);
    }
}
