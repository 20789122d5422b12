#include "record/failure.h"

#include <stdlib.h>

#include "base/text.h"
#include "record/facts.h"

void failure_write(struct timeline *timeline, const struct failure *failure) {
    char numbers[128];
    TEXT_SET(numbers, "%u", failure->site);
    timeline_set_fact(timeline, FACT_FAILED_SITE, numbers);
    TEXT_SET(numbers, "%lu", failure->size);
    timeline_set_fact(timeline, FACT_OUT_OF_MEMORY, numbers);
    TEXT_SET(numbers, "%lu ", failure->work);
    for (uint32_t i = 0; i < failure->clock_count; i++) TEXT_APPEND(numbers, "%u ", failure->clocks[i]);
    timeline_set_fact(timeline, FACT_FAILED_AMONG, numbers);
}

struct failure failure_read(const struct timeline *timeline) {
    char *rest = NULL;
    struct failure failure = {.size = strtoull(timeline_fact(timeline, FACT_OUT_OF_MEMORY), NULL, 10),
                              .site = (uint32_t)strtoul(timeline_fact(timeline, FACT_FAILED_SITE), NULL, 10),
                              .work = strtoull(timeline_fact(timeline, FACT_FAILED_AMONG), &rest, 10)};
    for (const char *start = rest; failure.clock_count < MOST_LOOPS_AROUND_FAILURE; start = rest) {
        uint32_t clock = (uint32_t)strtoul(start, &rest, 10);
        if (rest == start) break;
        failure.clocks[failure.clock_count++] = clock;
    }
    return failure;
}

bool failure_is_inside(const struct failure *failure, uint32_t clock) {
    for (uint32_t i = 0; i < failure->clock_count; i++) {
        if (failure->clocks[i] == clock) return true;
    }
    return false;
}
