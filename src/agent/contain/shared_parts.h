/* A dead cycle would own its parts for ever, also those that something live shares just now. Where a weak pointer would
 * show the difference later, Stanch takes over the cycle's reference. */
#ifndef STANCH_AGENT_CONTAIN_SHARED_PARTS_H
#define STANCH_AGENT_CONTAIN_SHARED_PARTS_H

#include "agent/contain/census.h"

/* For a census that has been judged, with the GIL and the job's frees still held. */
void shared_parts_keep(struct census *census);

#endif
