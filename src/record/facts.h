/* The keys of the facts in a record, and the names of its files. docs/record.md says what each means. */
#ifndef STANCH_RECORD_FACTS_H
#define STANCH_RECORD_FACTS_H

#define FACT_HOST "host"
#define FACT_PID "pid"
#define FACT_RANK "rank"
#define FACT_RANKS "ranks"
/* Its place among those that Slurm or MPI started. That is its rank, unless it only launches ranks. */
#define FACT_TASK "task"
#define FACT_TASKS "tasks"
#define FACT_PARENT "parent"
#define FACT_ROLE "role"
#define FACT_CRASHED "crashed"
#define FACT_GAUGE_TIME "gauge time"
#define FACT_EXITED "exited"
#define FACT_OUT_OF_MEMORY "out of memory"
#define FACT_FAILED_AMONG "failed among"
#define FACT_FAILED_SITE "failed site"
#define FACT_CHILD_ERROR "child error"
#define FACT_CHILD_STOPPED "child stopped"
#define FACT_UNSEEN_CAPTURE "unseen capture"
#define FACT_NO_PYTHON "no python"
#define FACT_SESSION "session"
#define FACT_OLDER_BLOCKS "older blocks"
#define FACT_PILING_SCOPES "piling scopes"
#define FACT_CONTAINS "contains"
#define FACT_SPARED "spared"
#define FACT_FORKED "forked"
#define FACT_TORCH "torch"
#define FACT_CALIBRATION "calibration"
#define FACT_UNSEEN_DEVICE "unseen device"
/* The allocator whose new and delete are not hooked. */
#define FACT_UNSEEN_NEW "unseen new"
/* Set once the table of Python stacks is nearly full. */
#define FACT_TOO_MANY_STACKS "too many stacks"
/* In words, where the memory lies that has grown most with no hook to see it. */
#define FACT_UNTRACKED "untracked"
#define UNTRACKED_STACKS "the stacks of threads"
/* The numbers of the dead models that count, between spaces. */
#define FACT_LEFT_BEHIND "left behind"
/* Set under --peak: USES_SEEN, or why the uses of tensors are not. */
#define FACT_USES "uses"
#define USES_SEEN "seen"
#define FACT_SNAPSHOT_PROBLEM "snapshot problem"
#define FACT_SMALL_OBJECTS "small objects"
#define SNAPSHOT_FAILED "the heap could not be read or written"
#define SNAPSHOT_GIVEN_UP "it was given up"
#define SNAPSHOT_NO_ROOM "too little memory is left under the job's limit"
#define CALIBRATED "ok"
#define MARKED "marked"
#define UNMARKED "unmarked"

#define ROLE_MAIN "main"
#define ROLE_CHILD "child"
#define ROLE_LOADER "DataLoader worker"
#define ROLE_RAY "Ray worker"
#define ROLE_HELPER "helper"

/* In the run's own file. */
#define FACT_STARTED "started"
#define FACT_ENDED "ended"
#define FACT_MIN_RATE "min rate"
#define FACT_SUPPRESSIONS "suppressions"

#define RUN_FILE "run.stanch"
/* `stanch snapshot` makes the first. `stanch run` renames it to the second once it has passed it on. */
#define REQUEST_FILE "snapshot.request"
#define DELIVERED_FILE "snapshot.delivered"
/* Beside a process's timeline: the bytes that the driver says it has on its devices, beyond those in that timeline. */
#define DEVICE_SUFFIX ".device"
/* An empty file by which a worker takes one of the few turns at a snapshot for a set of sites. */
#define CLAIM_SUFFIX ".claim"
/* Holds the reason for which a process's record ends early. Where it cannot, its name does, after STOPPED_REASON. */
#define STOPPED_SUFFIX ".stopped"
#define STOPPED_REASON ": "
/* An empty file that a process renames to the above, if the disk has no room for a new one. */
#define SPARE_FILE "spare"
/* An empty file, made by the first process that runs Python. Other programs are from then on its helpers. */
#define PYTHON_FILE "python.seen"
/* Named after a program of the user's own with no Python, which no Python process started. */
#define PROGRAM_SUFFIX ".program"
/* Named after a program that was not watched, and kept growing. It has the bytes that it gained, and the seconds. */
#define GROWN_SUFFIX ".grown"
/* The first process to pass --stop-at writes its id, its bytes and where they are into this. */
#define CEILING_FILE "ceiling.reached"
/* Exists while a late start lasts, so that the children that were forked meanwhile know when it is over. */
#define OPEN_FILE "session.open"
/* Named after a version of Python that was not watched. It is empty unless such a process used PyTorch. */
#define UNWATCHED_SUFFIX ".unwatched"

#endif
