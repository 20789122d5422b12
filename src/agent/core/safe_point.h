/* Work that needs the GIL and a consistent heap. Hooks ask for it, and a thread of the job does it between two
 * bytecodes. In a program with no Python, it is done at the next allocation. */
#ifndef STANCH_AGENT_CORE_SAFE_POINT_H
#define STANCH_AGENT_CORE_SAFE_POINT_H

#include "agent/core/hot.h"

enum want {
    WANT_LOOK_AROUND = 1 << 0, /* at what the job has imported and started */
    WANT_WINDOW_OPEN = 1 << 1,
    WANT_WINDOW_CLOSED = 1 << 2,
    WANT_SNAPSHOT = 1 << 3,
    WANT_GAUGES = 1 << 4,
    WANT_RESERVES = 1 << 5,    /* what waits on a stream */
    WANT_CONTAINMENT = 1 << 6, /* a step has ended */
    WANT_REPAIR = 1 << 7,      /* a capture has failed */
};

/* Safe inside an allocator, and under the lock. */
APART void safe_point_request(enum want want);
/* Does what was asked for at once. Call it only where that is safe. Returns -1 with an exception of the job's set. */
APART int safe_point_serve(void);
void safe_point_restart(void);

#endif
