/* What a snapshot's child does: it cuts loose from the job, reads the heap, and writes the graph. */
#ifndef STANCH_AGENT_SNAPSHOT_SNAPSHOT_CHILD_H
#define STANCH_AGENT_SNAPSHOT_SNAPSHOT_CHILD_H

#include "agent/core/recording.h"
#include "graph/graph.h"

enum purpose {
    FOR_LEAK,
    FOR_OUT_OF_MEMORY,
    FOR_REQUEST,
    FOR_QUESTION,
    FOR_LEFT_BEHIND,
    FOR_HOST_PEAK,
    FOR_DEVICE_PEAK,
    PURPOSE_COUNT
};

enum { GRAPHS_KEPT = 2 };

#define SNAPSHOT_PROCESS_NAME "stanch-snapshot"
enum { SNAPSHOT_SECONDS_ALLOWED = 300 };

struct order {
    enum purpose purpose;
    struct failed_allocation failed;
    uint8_t device; /* whose peak it is */
    void *target;   /* see struct heap */
    uintptr_t stack_in_use;
    unsigned number;  /* among the snapshots for leaks; it is odd in the second lane */
    unsigned kept;    /* those of its lane before this one are deleted */
    unsigned serial;  /* among all */
    uint64_t reserve; /* the child gives up rather than leave less than this under the job's limit */
    int descriptor;
    int all_clear; /* a pipe that gets a byte once the child has let go of the job's files, and ends with the child */
    int spare;     /* its other end */
    const char *unfinished;
    bool is_put_off; /* the answer: no child could be started, but one may be later */
};

/* The file of a snapshot that is being written, or of one that has failed with an errno. `out` has PATH_MAX bytes. */
void snapshot_child_path(char *out, unsigned serial, int error);
/* It renames its file as it ends, and gives up if that is deleted. */
_Noreturn void snapshot_child_run(const struct order *order);

#endif
