/* A process's latest failed allocation, which its timeline keeps in three facts. */
#ifndef STANCH_RECORD_FAILURE_H
#define STANCH_RECORD_FAILURE_H

#include "trend/timeline.h"

enum { MOST_LOOPS_AROUND_FAILURE = 8 };

struct failure {
    uint64_t size; /* 0 if there was none */
    uint32_t site;
    uint64_t work;                              /* done by then */
    uint32_t clocks[MOST_LOOPS_AROUND_FAILURE]; /* of the loops that it was in */
    uint32_t clock_count;
};

void failure_write(struct timeline *timeline, const struct failure *failure);
struct failure failure_read(const struct timeline *timeline);
bool failure_is_inside(const struct failure *failure, uint32_t clock);

#endif
