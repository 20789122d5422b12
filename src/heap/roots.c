/* The interpreter's roots: modules, each thread's frames and state, and the table of exit handlers. */
#include "heap/walk.h"

#include "base/text.h"
#include "heap/user_code.h"

struct root {
    struct walk *walk;
    node_id node;
    uint8_t edge_flags;
    bool asks; /* its unnamed references to the target are only the argument of stanch.why() */
};

static void add_reference(void *context, PyObject *name, PyObject *value, bool owned) {
    struct root *root = context;
    node_id target = owned ? objects_node(root->walk, value) : objects_guess(root->walk, (uintptr_t)value);
    if (!target || (root->asks && !owned && target == root->walk->graph->target)) return;
    struct edge edge = {root->node, target, objects_name(root->walk, name), owned ? EDGE_OWNING : EDGE_GUESSED,
                        root->edge_flags};
    graph_add_edge(root->walk->graph, edge);
}

/* Looks a name up without hashing or comparing, either of which could run Python code. */
static PyObject *global_named(PyObject *module, const char *wanted) {
    PyObject *globals = cpython_instance_dict(module);
    PyObject *key = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t position = 0; globals && PyDict_Next(globals, &position, &key, &value);) {
        if (PyUnicode_CheckExact(key) && PyUnicode_CompareWithASCIIString(key, wanted) == 0) return value;
    }
    return NULL;
}

static void add_modules(struct walk *walk, const void *modules) {
    PyObject *name = NULL;
    PyObject *module = NULL;
    for (Py_ssize_t position = 0; PyDict_Next((PyObject *)modules, &position, &name, &module);) {
        node_id id = objects_node(walk, module);
        if (!id || walk_node(walk, id)->role != ROLE_MODULE || (walk_node(walk, id)->flags & NODE_ROOT)) continue;
        name_id detail = objects_name(walk, name);
        PyObject *file = global_named(module, "__file__");
        bool user = text_equal(names_get(&walk->graph->names, detail), "__main__") || (file && user_code_is_file(file));
        walk_node(walk, id)->detail = detail;
        walk_node(walk, id)->flags |= user ? NODE_ROOT | NODE_USER : NODE_ROOT;
    }
}

static void add_thread(struct walk *walk, const void *argument) {
    const PyThreadState *thread = argument;
    bool asks = thread->thread_id == pthread_self();
    for (python_frame *frame = cpython_top_frame(thread); frame; frame = cpython_caller(frame)) {
        PyCodeObject *code = cpython_frame_code(frame);
        if (!code) continue;
        char name[PATH_MAX];
        cpython_text(code->co_name, name, sizeof(name));
        struct root root = {walk, roots_add(walk, "frame", name, user_code_is_file(code->co_filename) ? NODE_USER : 0),
                            0, asks};
        cpython_text(code->co_filename, name, sizeof(name));
        asks = asks && text_ends_with(name, "/stanch/_api.py");
        cpython_each_local(frame, (struct reference_visitor){add_reference, &root});
        cpython_each_frame_part(frame, (struct reference_visitor){add_reference, &root});
    }
    /* The state holds the thread's locals, its context variables and the exception that it is handling. */
    node_id state = roots_add(walk, "thread state", "", 0);
    node_id block = blocks_find(walk, (uintptr_t)thread);
    if (block) natives_claim(walk, state, block, ROLE_PLUMBING);
    natives_scan_range(walk, state, (uintptr_t)thread, (uintptr_t)(thread + 1));
}

static void add_tracked(void *context, PyObject *object, bool frozen) {
    struct walk *walk = context;
    node_id node = objects_node(walk, object);
    if (node) walk_node(walk, node)->flags |= frozen ? NODE_TRACKED | NODE_FROZEN : NODE_TRACKED;
}

static void add_all_tracked(struct walk *walk, const void *unused) {
    (void)unused;
    cpython_each_tracked(add_tracked, walk);
}

void roots_add_python(struct walk *walk) {
    guard_call(walk, add_all_tracked, NULL);
    guard_call(walk, add_modules, cpython_modules());
    PyInterpreterState *interpreter = PyInterpreterState_Main();
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(interpreter); thread;
         thread = PyThreadState_Next(thread)) {
        vec_push(&walk->threads, thread->thread_id);
        guard_call(walk, add_thread, thread);
    }
    struct root handlers = {walk, roots_add(walk, "atexit handlers", "", 0), EDGE_ITEM, false};
    cpython_each_exit_handler((struct reference_visitor){add_reference, &handlers});

    /* Its caches and free lists borrow, but what they point to has its count explained elsewhere. */
    node_id state = roots_add(walk, "interpreter state", "", NODE_DOUBTFUL | NODE_LAST_RESORT);
    walk->interpreter = (uintptr_t)interpreter;
    walk->interpreter_size = cpython_interpreter_size();
    natives_scan_range(walk, state, walk->interpreter, walk->interpreter + walk->interpreter_size);
}
