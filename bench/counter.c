/* Turns callgrind on and off from inside the job, so that only steps are counted. */
#include <valgrind/callgrind.h>

void counter_start(void);
void counter_stop(void);

void counter_start(void) {
    CALLGRIND_START_INSTRUMENTATION;
    CALLGRIND_ZERO_STATS;
}

void counter_stop(void) { CALLGRIND_STOP_INSTRUMENTATION; }
