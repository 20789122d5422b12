/* Breaks the dead cycles that the collector cannot, in the collector's own order. */
#ifndef STANCH_AGENT_CONTAIN_CYCLE_BREAKING_H
#define STANCH_AGENT_CONTAIN_CYCLE_BREAKING_H

#include "foreign/cpython/cpython.h"

/* Needs the GIL, and runs the job's finalizers. May leave an exception set. */
void cycle_breaking_free_dead(void);

#endif
