/* Breaks the dead cycles that the collector cannot, in the collector's own order. */
#ifndef STANCH_CONTAIN_SEVERANCE_H
#define STANCH_CONTAIN_SEVERANCE_H

#include "heap/cpython.h"

/* Needs the GIL, and runs the job's finalizers. May leave an exception set. */
void severance_free_dead(void);

#endif
