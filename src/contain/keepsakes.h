/* A dead cycle would own its parts for ever, also those that something live shares just now. Where a weak pointer would
 * show the difference later, Stanch takes over the cycle's reference. */
#ifndef STANCH_CONTAIN_KEEPSAKES_H
#define STANCH_CONTAIN_KEEPSAKES_H

#include "contain/census.h"

/* For a census that has been judged, with the GIL and the job's frees still held. */
void keepsakes_keep(struct census *census);

#endif
