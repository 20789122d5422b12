/* What it means that descriptors, threads, processes, mappings or shared files pile up, and what to do. */
#ifndef STANCH_DIAGNOSE_ADVICE_RESOURCE_ADVICE_H
#define STANCH_DIAGNOSE_ADVICE_RESOURCE_ADVICE_H

#include "diagnose/finding.h"

/* It leaves a finding that has none of them as it is. */
void resource_advice_give(struct diagnosis *diagnosis, struct finding *finding);

#endif
