/* Puts a cause into a finding.
 *
 * This folder words a cause that is already established. It does not decide whether that is a finding. */
#ifndef STANCH_DIAGNOSE_EXPLAIN_EVIDENCE_H
#define STANCH_DIAGNOSE_EXPLAIN_EVIDENCE_H

#include "diagnose/holders/causes.h"

/* Makes a cause into a finding: its path, stacks, supporting facts, advice and fingerprint. It has no process yet. */
void evidence_present(struct diagnosis *diagnosis, const struct analysis *analysis, const struct causes *causes,
                      const struct cause *cause, struct step step, struct finding *out);

uint32_t evidence_fingerprint(const struct diagnosis *diagnosis, const struct finding *finding);

#endif
