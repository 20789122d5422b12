#ifndef STANCH_DIAGNOSE_EXPLAIN_ADVICE_H
#define STANCH_DIAGNOSE_EXPLAIN_ADVICE_H

#include "diagnose/finding.h"

/* Sets the finding's advice from its kind and path. For a cycle it also marks the closing edge, and says whose it is.
 */
void advice_give(struct diagnosis *diagnosis, struct finding *finding);

#endif
