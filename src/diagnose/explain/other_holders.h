/* Lists all that must let go before some memory is freed. */
#ifndef STANCH_DIAGNOSE_EXPLAIN_OTHER_HOLDERS_H
#define STANCH_DIAGNOSE_EXPLAIN_OTHER_HOLDERS_H

#include "diagnose/holders/cuts.h"

/* Adds those that would keep a cause's memory if its own holder let go. */
void other_holders_of_cause(struct diagnosis *diagnosis, const struct analysis *analysis,
                            const struct suspects *suspects, const struct causes *causes, const struct cause *cause,
                            struct finding *out);
/* Drops the name that holds most of what is left, and describes the way through it. Returns false if there is none. */
bool other_holders_drop_name(struct diagnosis *diagnosis, struct cuts *cuts, struct finding *out);

#endif
