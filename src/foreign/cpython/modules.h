/* Reads the job's modules without running any of its code. Needs the GIL. */
#ifndef STANCH_FOREIGN_CPYTHON_MODULES_H
#define STANCH_FOREIGN_CPYTHON_MODULES_H

#include "foreign/cpython/cpython.h"

/* A borrowed reference, or NULL. It is taken straight from the module's dictionary, since a lazy module imports things
 * when an attribute is read. */
static inline PyObject *modules_global(const char *module_name, const char *name) {
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
    return module && PyModule_Check(module) ? PyDict_GetItemString(PyModule_GetDict(module), name) : NULL;
}

#endif
