/* Chooses what counts as a step: one clock for the body of the run, and others for the loops that follow its end. */
#ifndef STANCH_TREND_STRETCHES_H
#define STANCH_TREND_STRETCHES_H

#include "trend/thresholds.h"
#include "trend/timeline.h"

enum { MOST_STRETCHES = 4 };

struct stretch {
    uint32_t clock;
    uint64_t steps;
    uint64_t after_work; /* only samples past this much work belong to it, */
    uint64_t until_work; /* and none past this much */
    bool is_interlude;
};

struct stretches {
    struct stretch items[MOST_STRETCHES];
    size_t count;
    struct stretch nearest; /* when there is none: the clock that came closest, if any */
};

/* Considers the clocks that ticked at least `fewest_steps` times. */
void stretches_choose(const struct timeline *timeline, uint64_t fewest_steps, struct stretches *out);
/* Whether enough work follows the last stretch for a loop that did it to have taken over. */
bool stretches_end_early(const struct timeline *timeline, const struct stretches *stretches);

#endif
