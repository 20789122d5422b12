/* What became of the memory that rose decides whether it is a finding, a note or nothing. */
#ifndef STANCH_DIAGNOSE_CHECKS_OUTCOMES_H
#define STANCH_DIAGNOSE_CHECKS_OUTCOMES_H

#include "diagnose/checks/process_findings.h"

/* One stretch of one process, as it is being judged. */
struct trial {
    struct diagnosis *diagnosis;
    const struct loops *loops;
    const struct suspects *suspects;
    struct reading *reading;
    struct thresholds least;
    struct step step;
    size_t first_finding; /* of the process */
    size_t first_note;
    bool precedes_failure; /* its loop had ended when the job failed */
    bool builds;           /* the stretch puts one thing together */
};

/* Whether what the suspect gained was likely to be wanted, or has stopped, whoever holds it. */
bool outcomes_is_settled(const struct trial *trial, const struct suspect *suspect);
void outcomes_file(const struct trial *trial, const struct lead *lead);

#endif
