/* Live memory by stack, as pprof's profile.proto with no compression. docs/exports.md has the mapping. */
#ifndef STANCH_REPORT_EXPORT_PPROF_H
#define STANCH_REPORT_EXPORT_PPROF_H

#include "diagnose/finding.h"

struct pprof {
    text bytes; /* a whole profile after each call */
    struct names names;
    /* What `bytes` already has. */
    struct map strings;
    struct map functions;
    struct map locations;
    /* For the process in hand. */
    id_vec location_of_place; /* 0 until a location of its timeline is met */
    size_t frames_of_a_site;
};

void pprof_start(struct pprof *profile);
/* Adds what the process had at its last step. */
void pprof_add_process(struct pprof *profile, const struct process *process, const struct timeline *timeline);
void pprof_free(struct pprof *profile);

#endif
