/* CPython's internal headers, for this folder alone. */
#ifndef STANCH_FOREIGN_CPYTHON_INTERNALS_H
#define STANCH_FOREIGN_CPYTHON_INTERNALS_H

#include "foreign/cpython/cpython.h"

/* Some releases' internal headers define these a second time. */
#if PY_VERSION_HEX < 0x030D0000
#undef _PyGC_FINALIZED
#endif
#include <internal/pycore_ceval.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_VERSION_HEX >= 0x030B0000
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#endif

/* By how many bytes two runs of the interpreter's fields lie from their places in the headers: the modules and the exit
 * handlers, and after those the free lists and the cache of types. */
extern struct layout_shifts {
    ptrdiff_t modules;
    ptrdiff_t caches;
} layout_shifts;

#define SHIFTED(address, part) ((__typeof__(address))((const char *)(address) + layout_shifts.part))

bool collector_matches_headers(void);

#endif
