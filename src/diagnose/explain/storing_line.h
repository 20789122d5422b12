/* Finds the line that put the memory into what grows, which is usually the one to edit. */
#ifndef STANCH_DIAGNOSE_EXPLAIN_STORING_LINE_H
#define STANCH_DIAGNOSE_EXPLAIN_STORING_LINE_H

#include "diagnose/holders/causes.h"

/* Fills in stored_at, if it is known. */
void storing_line_describe(struct diagnosis *diagnosis, const struct analysis *analysis,
                           const struct suspects *suspects, const struct cause *cause, struct finding *out);

#endif
