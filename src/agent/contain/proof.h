/* Which things of a census are dead, and may be freed with no effect that the job could see. */
#ifndef STANCH_AGENT_CONTAIN_PROOF_H
#define STANCH_AGENT_CONTAIN_PROOF_H

#include "agent/contain/census.h"

/* Afterwards those are the things that are not `alive`. Returns why some dead ones were spared, or NULL. If the census
 * is then incomplete, nothing is proved. */
const char *proof_judge(struct census *census);
bool proof_is_accumulator(const struct census *census, const struct thing *thing);
/* Of its own, not counting what it leads to. */
bool proof_has_state(const struct census *census, const struct thing *thing);
/* From outside what would be freed. */
bool proof_is_weakly_reached(const struct census *census, thing_id id);

#endif
