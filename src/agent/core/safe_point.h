/* Requests for work that needs the GIL and a consistent heap, or is too slow for a hook. A thread of the job does it
 * between two bytecodes. In a program with no Python, it is done at the next allocation or step. */
#ifndef STANCH_AGENT_CORE_SAFE_POINT_H
#define STANCH_AGENT_CORE_SAFE_POINT_H

#include <stdbool.h>

#include "agent/core/hot.h"

enum want {
    WANT_LOOK_AROUND = 1 << 0, /* at what the job has imported and started */
    WANT_REVIEW = 1 << 1,      /* of the trend, after a sample */
    WANT_SNAPSHOT = 1 << 2,    /* that was put off */
    WANT_RESERVES = 1 << 3,    /* what waits on a stream */
    WANT_CONTAINMENT = 1 << 4, /* a step has ended */
    WANT_REPAIR = 1 << 5,      /* a capture has failed */
    WANT_CRASH_CHECK = 1 << 6, /* the first thread has no frame left */
    WANT_NEW_MODULES = 1 << 7, /* a module is being built */
    WANT_ALL_MODULES = 1 << 8, /* one is used for the first time since */
    WANT_LEFT_BEHIND = 1 << 9, /* the weights of a dead model are still there */
};

/* agent/process does the work. `is_ready` says whether it can be done just now, and `serve` takes a set of enum want
 * and returns false if an exception of the job's own is then set. */
struct safe_point_server {
    bool (*is_ready)(unsigned wants);
    bool (*serve)(unsigned wants);
};

void safe_point_start(struct safe_point_server own);
/* Safe inside an allocator, and under the lock. */
APART void safe_point_request(enum want want);
/* The same, but it waits for a safe point that comes for another reason. */
void safe_point_defer(enum want want);
/* Does what was asked for at once. Call it only where that is safe. Returns -1 with an exception of the job's set. */
APART int safe_point_serve(void);
/* Forgets the requests, and any thread that was serving them. */
void safe_point_restart(void);

#endif
