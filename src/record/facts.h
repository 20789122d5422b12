/* The keys of the facts in a record, and the names of its files. docs/record.md says what each means. */
#ifndef STANCH_RECORD_FACTS_H
#define STANCH_RECORD_FACTS_H

#define FACT_HOST "host"
#define FACT_PID "pid"
#define FACT_RANK "rank"
#define FACT_FORKED "forked"
#define FACT_TORCH "torch"
#define FACT_CALIBRATION "calibration"
#define FACT_UNSEEN_DEVICE "unseen device"
#define FACT_SNAPSHOT_PROBLEM "snapshot problem"
#define FACT_SMALL_OBJECTS "small objects"
#define CALIBRATED "ok"

/* In the run's own file. */
#define FACT_STARTED "started"
#define FACT_ENDED "ended"
#define FACT_MIN_RATE "min rate"
#define FACT_SUPPRESSIONS "suppressions"

#define RUN_FILE "run.stanch"
/* Holds the reason for which the agent turned itself off in a process. */
#define STOPPED_SUFFIX ".stopped"
/* Named after a version of Python that was not watched. It is empty unless such a process used PyTorch. */
#define UNWATCHED_SUFFIX ".unwatched"

#endif
