/* The diagnosis of a whole job: every process of its runs, merged into one verdict.
 *
 * This folder opens the files, and has the last word on the verdict. */
#ifndef STANCH_DIAGNOSE_JOB_JOB_H
#define STANCH_DIAGNOSE_JOB_JOB_H

#include "diagnose/checks/process_findings.h"
#include "diagnose/job/suppressions.h"
#include "record/folder.h"

enum job_depth {
    JOB_LEAKS,     /* findings, and what filled memory when an allocation failed */
    JOB_TRENDS,    /* only the processes, from their timelines */
    JOB_REQUESTED, /* only the breakdowns that `stanch snapshot` asked for */
};

struct job_options {
    struct thresholds least;
    const char *session; /* if not NULL, only the records of this session of the Python API, and of those inside it */
    struct suppressions suppressions;
    enum job_depth depth;
    bool of_check;                             /* the session is a call of stanch.check() */
    bool stores;                               /* keep each process's diagnosis beside its record */
    bool one_host;                             /* other hosts may have the ranks that are missing */
    void (*progress)(size_t done, size_t all); /* may be NULL */
};

/* `runs` are the folders of the job's runs. Returns false, with `problem` set, if a record is from a newer version. */
bool job_diagnose(const struct listing *runs, const struct job_options *options, struct diagnosis *out, text *problem);

#endif
