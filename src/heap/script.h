/* Runs Stanch's own Python source in a job that has not imported Stanch. Needs the GIL. */
#ifndef STANCH_HEAP_SCRIPT_H
#define STANCH_HEAP_SCRIPT_H

#include "heap/cpython.h"

/* A module with these functions in it, which is never put in sys.modules. NULL with an exception set. */
PyObject *script_load(const char *source, PyMethodDef *functions);
/* Calls its `probe(torch, module)`. Returns false with an exception set. */
bool script_probe(PyObject *module, PyObject *torch);

#endif
