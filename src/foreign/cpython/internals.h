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

#endif
