/* The diagnosis of one process, from its timeline and its snapshots.
 *
 * This folder decides what is a finding and what a note, by trend/thresholds.h. It opens no file. */
#ifndef STANCH_DIAGNOSE_CHECKS_PROCESS_FINDINGS_H
#define STANCH_DIAGNOSE_CHECKS_PROCESS_FINDINGS_H

#include "diagnose/checks/snapshot_reading.h"

/* The bytes a step from which each sort of thing is a finding. */
struct thresholds {
    double growth;
    double collectable;
    double others;
    double unexplained; /* and from which growth with no holder rules out a clean verdict, if that is more */
};

/* Adds the process's findings and notes, none of which names it yet. Sets `step`, `judged` and the rates in `process`.
 */
void process_diagnose(struct diagnosis *diagnosis, const struct timeline *timeline, const struct snapshots *snapshots,
                      struct thresholds least, struct process *process);

#endif
