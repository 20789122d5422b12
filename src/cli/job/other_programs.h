/* Follows the resident memory of the job's processes that have no agent, such as a server that Python has started. */
#ifndef STANCH_CLI_JOB_OTHER_PROGRAMS_H
#define STANCH_CLI_JOB_OTHER_PROGRAMS_H

#include <sys/types.h>

#include "trend/rise.h"

struct other_program {
    pid_t pid;
    char name[256];
    bool is_systems;
    bool is_watched;
    bool is_running;
    series resident; /* by seconds since the job began */
};

struct other_programs {
    const char *folder; /* the run's */
    pid_t job;
    double began;
    double next_look;
    VEC(struct other_program) list;
};

/* The caller is to come again after so many seconds. */
double other_programs_poll(struct other_programs *programs);
/* Leaves a mark in the folder for each that kept growing. */
void other_programs_finish(struct other_programs *programs);

#endif
