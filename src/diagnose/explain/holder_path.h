/* Turns the way to a cause's example into the hops of a finding. */
#ifndef STANCH_DIAGNOSE_EXPLAIN_HOLDER_PATH_H
#define STANCH_DIAGNOSE_EXPLAIN_HOLDER_PATH_H

#include "diagnose/holders/causes.h"

/* `out` has its step. Fills in the path and round_length, and clears `proved` if a guess on the way is unconfirmed.
 * Returns the node at which the path starts. */
node_id holder_path_describe(struct diagnosis *diagnosis, const struct analysis *analysis, const struct causes *causes,
                             const struct cause *cause, struct finding *out);
/* The same for any node, with nothing marked but the reference that is to be `dropped`, if any. `fate` is that of where
 * its path starts. */
node_id holder_path_describe_to(struct diagnosis *diagnosis, const struct analysis *analysis, node_id target,
                                enum fate fate, const struct edge *dropped, struct finding *out);

#endif
