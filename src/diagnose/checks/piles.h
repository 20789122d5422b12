/* Descriptors, threads, mappings, shared files and untracked memory that pile up. No snapshot has them as objects, so
 * each goes to the lead that grows with it, or gets a lead of its own. */
#ifndef STANCH_DIAGNOSE_CHECKS_PILES_H
#define STANCH_DIAGNOSE_CHECKS_PILES_H

#include "diagnose/checks/outcomes.h"

/* For the trial's stretch. `readings` has one for each of the trends, none of which has been filed yet. */
void piles_assign(const struct trial *trial, const trends *all, struct reading *readings);
bool piles_have_untracked(const struct timeline *timeline, const trends *all);
/* For untracked memory that has no holder. */
void piles_note_untracked(const struct trial *trial, const trends *all, const struct suspect *pile);

#endif
