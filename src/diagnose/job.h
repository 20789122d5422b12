/* The diagnosis of a whole job: every process of its runs, merged into one verdict. */
#ifndef STANCH_DIAGNOSE_JOB_H
#define STANCH_DIAGNOSE_JOB_H

#include "diagnose/suppressions.h"
#include "record/folder.h"

struct job_options {
    double min_rate;
    struct suppressions suppressions;
};

/* `runs` are the folders of the job's runs. Returns false, with `problem` set, if a record is from a newer version. */
bool job_diagnose(const struct listing *runs, const struct job_options *options, struct diagnosis *out, text *problem);

#endif
