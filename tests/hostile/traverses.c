/* Boxes that each hold one object. How their tp_traverse goes wrong is chosen when the module is compiled. */
#include <Python.h>

#include <pthread.h>

enum fault { CRASHES, ABORTS, TRAPS, SPINS, CIRCLES, RECURSES, WAITS };

#ifndef FAULT
#define FAULT CRASHES
#endif

struct box {
    PyObject head;
    PyObject *content;
};

static volatile enum fault fault = FAULT;
static int *volatile nowhere;
static pthread_mutex_t held_by_another = PTHREAD_MUTEX_INITIALIZER;

static int traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((struct box *)self)->content);
    if (fault == CRASHES) return *nowhere;
    if (fault == ABORTS) abort();
    if (fault == TRAPS) __builtin_trap();
    while (fault == SPINS) {}
    while (fault == CIRCLES) Py_VISIT(((struct box *)self)->content);
    if (fault == RECURSES) return Py_TYPE(self)->tp_traverse(self, visit, arg) + (fault != RECURSES);
    return pthread_mutex_lock(&held_by_another);
}

static int initialise(PyObject *self, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    if (!PyArg_ParseTuple(arguments, "O", &((struct box *)self)->content)) return -1;
    Py_INCREF(((struct box *)self)->content);
    return 0;
}

static void release(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(((struct box *)self)->content);
    PyObject_GC_Del(self);
}

static PyTypeObject box_type = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "traverses.Box",
    .tp_basicsize = sizeof(struct box),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = initialise,
    .tp_traverse = traverse,
    .tp_dealloc = release,
};

PyMODINIT_FUNC PyInit_traverses(void);

PyMODINIT_FUNC PyInit_traverses(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "traverses", .m_size = -1};
    pthread_mutex_lock(&held_by_another);
    PyObject *module = PyModule_Create(&definition);
    return module && PyModule_AddType(module, &box_type) == 0 ? module : NULL;
}
