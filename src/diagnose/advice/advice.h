/* Chooses and words the advice for a finding.
 *
 * This folder reads a finding's own path and stacks, and never a graph. */
#ifndef STANCH_DIAGNOSE_ADVICE_ADVICE_H
#define STANCH_DIAGNOSE_ADVICE_ADVICE_H

#include "diagnose/finding.h"

/* Marks the hops that the advice will rest on, so that a shorter path can keep them. */
void advice_mark_telling(const struct diagnosis *diagnosis, enum kind kind, struct hop *hops, size_t count,
                         size_t round_length);
/* Sets the advice from the path and the stack. In a cycle it also marks the hop that closes it. */
void advice_give(struct diagnosis *diagnosis, struct finding *finding);

#endif
