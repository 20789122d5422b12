/* Finds, on the way to a cause's example, the innermost object that grows. */
#ifndef STANCH_DIAGNOSE_HOLDERS_GROWING_PART_H
#define STANCH_DIAGNOSE_HOLDERS_GROWING_PART_H

#include "diagnose/holders/causes.h"

/* Sets `grows` and `is_nested`, for a cause that has a holder. */
void growing_part_find(const struct analysis *analysis, const struct causes *causes, struct cause *cause);

#endif
