/* The interpreter's roots: modules, each thread's frames and state, and the table of exit handlers. */
#include "heap/python_walk.h"

#include "base/text.h"
#include "foreign/cpython/cpython.h"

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

/* cProfile and others run a script in a dictionary that is no module's, and its frame then stands for one. */
static void add_loose_globals(struct walk *walk, node_id frame, PyObject *globals) {
    PyObject *module = NULL;
    for (Py_ssize_t position = 0; PyDict_Next(cpython_modules(), &position, NULL, &module);) {
        if (PyModule_Check(module) && cpython_instance_dict(module) == globals) return;
    }
    node_id node = objects_node(walk, globals);
    walk_node(walk, node)->role = ROLE_PLUMBING;
    graph_add_edge(walk->graph, (struct edge){frame, node, 0, EDGE_PRESERVING, 0});
}

static void add_modules(struct walk *walk, const void *modules) {
    PyObject *name = NULL;
    PyObject *module = NULL;
    for (Py_ssize_t position = 0; PyDict_Next((PyObject *)modules, &position, &name, &module);) {
        node_id id = objects_node(walk, module);
        if (!id || walk_node(walk, id)->role != ROLE_MODULE || (walk_node(walk, id)->flags & NODE_ROOT)) continue;
        name_id detail = objects_name(walk, name);
        PyObject *file = global_named(module, "__file__");
        bool user =
            text_equal(names_get(&walk->graph->names, detail), "__main__") || (file && cpython_is_users_file(file));
        walk_node(walk, id)->detail = detail;
        if (user) *map_slot(&walk->user_globals, (uintptr_t)cpython_instance_dict(module)) = 1;
        walk_node(walk, id)->flags |= user ? NODE_ROOT | NODE_USER : NODE_ROOT;
    }
}

/* The set of the frames that a thread leads to. */
static struct map on_threads;

static void add_thread(struct walk *walk, const void *argument) {
    const PyThreadState *thread = argument;
    bool asks = thread->thread_id == pthread_self();
    for (python_frame *frame = cpython_top_frame(thread); frame; frame = cpython_caller(frame)) {
        PyCodeObject *code = cpython_frame_code(frame);
        if (!code) continue;
        *map_slot(&on_threads, (uintptr_t)frame) = 1;
        char name[PATH_MAX];
        cpython_text(code->co_name, name, sizeof(name));
        struct root root = {
            walk, roots_add(walk, "frame", name, cpython_is_users_file(code->co_filename) ? NODE_USER : 0), 0, asks};
        if (walk_node(walk, root.node)->flags & NODE_USER) {
            references_note_user_code(walk, code);
            mentions_add_frame(walk, root.node, code, cpython_frame_offset(frame, code));
        }
        cpython_text(code->co_filename, name, sizeof(name));
        asks = asks && text_ends_with(name, "/stanch/_api.py");
        cpython_each_local(frame, (struct reference_visitor){add_reference, &root});
        cpython_each_frame_part(frame, (struct reference_visitor){add_reference, &root});
        if (text_equal(names_get(&walk->graph->names, walk_node(walk, root.node)->detail), "<module>"))
            add_loose_globals(walk, root.node, frame->f_globals);
    }
    /* The state holds the thread's locals, its context variables and the exception that it is handling. */
    node_id state = roots_add(walk, "thread state", "", 0);
    node_id block = blocks_find(walk, (uintptr_t)thread);
    if (block) natives_claim(walk, state, block, ROLE_PLUMBING);
    natives_scan_range(walk, state, (uintptr_t)thread, (uintptr_t)(thread + 1));
}

/* Its tp_traverse leaves them to the thread. The callers up to the next with an object of its own count as part of it.
 * A frame on the C stack ends the chain, since that stack now belongs to whatever runs instead. */
void roots_read_suspended(struct walk *walk, struct found_object found) {
    python_frame *first = cpython_running_frame_of(found.object);
    if (!first || map_get(&on_threads, (uintptr_t)first)) return;
    struct root root = {walk, found.node, 0, false};
    for (python_frame *frame = first; frame; frame = cpython_caller(frame)) {
        const struct mapping *home = mappings_find(&walk->memory, (uintptr_t)frame);
        if (!home || home->stack || map_get(&on_threads, (uintptr_t)frame)) return;
        if (!cpython_frame_code(frame)) continue;
        /* A generator reports what its own frame holds, unless that is in a call of native code. */
        bool is_threads = cpython_frame_is_threads(frame);
        if (frame != first && cpython_frame_object(frame)) {
            if (is_threads) add_reference(&root, NULL, cpython_frame_object(frame), true);
            return;
        }
        if (!is_threads && cpython_frame_hides_locals(frame))
            cpython_each_local(frame, (struct reference_visitor){add_reference, &root});
        if (!is_threads) continue;
        if (frame == first)
            walk_node(walk, found.node)->detail = objects_name(walk, cpython_frame_code(frame)->co_name);
        cpython_each_local(frame, (struct reference_visitor){add_reference, &root});
        cpython_each_frame_part(frame, (struct reference_visitor){add_reference, &root});
    }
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
