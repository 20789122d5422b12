/* Adds one process of a job to its diagnosis, from the process's files. */
#ifndef STANCH_DIAGNOSE_JOB_PROCESS_FILES_H
#define STANCH_DIAGNOSE_JOB_PROCESS_FILES_H

#include "diagnose/job/job.h"
#include "trend/timeline.h"

/* `path` is the timeline's, and `files` are all those of its run. What it adds names the process. */
void process_files_add(struct diagnosis *diagnosis, const struct job_options *options, const struct listing *files,
                       const char *path, const struct timeline *timeline);

#endif
