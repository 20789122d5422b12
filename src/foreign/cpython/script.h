/* Runs Stanch's own Python source in a job that has not imported Stanch. Needs the GIL. */
#ifndef STANCH_FOREIGN_CPYTHON_SCRIPT_H
#define STANCH_FOREIGN_CPYTHON_SCRIPT_H

#include "foreign/cpython/cpython.h"

enum script_outcome { SCRIPT_NOT_LOADED, SCRIPT_RAISED, SCRIPT_FINISHED };

/* Makes a module of the source and these functions, which is never put in sys.modules, and calls its
 * `probe(torch, module)` out of sight of debuggers and profilers. Unless that finishes, an exception is set. */
enum script_outcome script_probe(const char *source, PyMethodDef *functions);

#endif
