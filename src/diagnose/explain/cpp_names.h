/* C++ names for people: demangled, with no template arguments and no parameters. */
#ifndef STANCH_DIAGNOSE_EXPLAIN_CPP_NAMES_H
#define STANCH_DIAGNOSE_EXPLAIN_CPP_NAMES_H

#include <stddef.h>

/* Takes a type's or a symbol's mangled name. One that cannot be demangled is copied as it is. `size` is at most
 * 4 KiB. */
void cpp_name(const char *mangled, char *out, size_t size);
/* What follows the last "::". */
const char *cpp_unqualified(const char *name);

#endif
