/* A flat tensor of values together with the length of each row. */
#include <Python.h>

typedef struct {
    PyObject_HEAD PyObject *lengths;
    PyObject *values;
} Ragged;

static PyObject *ragged_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *lengths;
    if (!PyArg_ParseTuple(args, "O", &lengths)) return NULL;
    Ragged *self = (Ragged *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    Py_INCREF(lengths);
    self->lengths = lengths;
    Py_INCREF(Py_None);
    self->values = Py_None;
    return (PyObject *)self;
}

static void ragged_dealloc(Ragged *self) {
    Py_DECREF(self->lengths);
    Py_DECREF(self->values);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *lengths(Ragged *self, PyObject *unused) { return Py_BuildValue("O", self->lengths); }
static PyObject *values(Ragged *self, PyObject *unused) { return Py_BuildValue("O", self->values); }

static PyObject *set_values(Ragged *self, PyObject *tensor) {
    Py_INCREF(tensor);
    Py_SETREF(self->values, tensor);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"lengths", (PyCFunction)lengths, METH_NOARGS, NULL},
                                {"values", (PyCFunction)values, METH_NOARGS, NULL},
                                {"set_values", (PyCFunction)set_values, METH_O, NULL},
                                {NULL}};

static PyTypeObject ragged_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "ragged.Ragged",
    .tp_basicsize = sizeof(Ragged),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = ragged_new,
    .tp_dealloc = (destructor)ragged_dealloc,
    .tp_methods = methods,
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ragged", NULL, -1, NULL};

PyMODINIT_FUNC PyInit_ragged(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &ragged_type) < 0) Py_CLEAR(module);
    return module;
}
