#ifndef STANCH_HEAP_USER_CODE_H
#define STANCH_HEAP_USER_CODE_H

#include "heap/cpython.h"

/* Whether a file name, a str, is the user's own code: not installed, not the standard library, not generated. */
bool user_code_is_file(PyObject *file_name);

#endif
