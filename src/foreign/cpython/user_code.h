#ifndef STANCH_FOREIGN_CPYTHON_USER_CODE_H
#define STANCH_FOREIGN_CPYTHON_USER_CODE_H

#include "foreign/cpython/cpython.h"

/* Whether a file name, a str, is the user's own code: not installed, not the standard library, not generated. */
bool user_code_is_file(PyObject *file_name);

/* Whether it is that of Python's import machinery. This is asked of every frame, so it goes by length first. */
static inline bool user_code_is_importer(PyObject *file_name) {
    static const char prefix[] = "<frozen importlib._bootstrap";
    size_t length = (size_t)((PyASCIIObject *)file_name)->length;
    if (length != sizeof(prefix) && length != sizeof(prefix) + sizeof("external")) return false;
    return PyUnicode_IS_COMPACT_ASCII(file_name) &&
           memcmp((PyASCIIObject *)file_name + 1, prefix, sizeof(prefix) - 1) == 0;
}

#endif
