/* The job's loops as a tree, and which of their clocks stands for the job. Every one of them is judged. */
#ifndef STANCH_TREND_LOOPS_H
#define STANCH_TREND_LOOPS_H

#include "trend/thresholds.h"
#include "trend/timeline.h"

struct activity {
    uint64_t turns;
    uint64_t first_work;
    uint64_t last_work;
    uint64_t effort;     /* the work in between, without other threads' where that is known */
    uint32_t counted_by; /* itself, or the clock that has replaced it */
    uint32_t outer;
    uint32_t samples;
    uint32_t first_sample;
    uint32_t last_sample;
    uint32_t last_tick; /* the last of its samples that is no ending */
    bool is_users;
};

/* What is known at one sample, of the clock that took it. */
struct moment {
    uint64_t turn;
    uint64_t run;   /* changes when a loop around it turns */
    uint64_t steps; /* marked ones and an optimizer's, so far */
    uint32_t next;  /* the same clock's next sample, or 0 */
};

struct loops {
    const struct timeline *timeline;
    VEC(struct activity) of_clock;
    VEC(struct moment) of_sample;
    uint64_t fewest_steps;
    uint32_t step;    /* the clock whose turns are the job's steps; 0 if none has enough */
    uint32_t nearest; /* that one, or else the one that came closest */
};

void loops_survey(const struct timeline *timeline, uint64_t fewest_steps, struct loops *out);
/* The same for a timeline that may have grown since `out` was made of it. `out` may be all zeroes. */
void loops_update(const struct timeline *timeline, uint64_t fewest_steps, struct loops *out);
void loops_free(struct loops *loops);
/* The innermost loop around the site, or 0. */
uint32_t loops_around(const struct loops *loops, uint32_t site);
/* Whether a loop around it turned often enough to be judged while this one ran. */
bool loops_is_inner(const struct loops *loops, uint32_t clock);
/* Whether its turns do real work, or together a fair share of what the other loop does. */
bool loops_is_substantial(const struct loops *loops, uint32_t clock, uint32_t other);
/* Whether a later loop is more than an epilogue to an earlier one. */
bool loops_is_sequel(const struct loops *loops, uint32_t clock, uint32_t earlier);

static inline uint64_t loops_span(const struct loops *loops, uint32_t clock) {
    return loops->of_clock.items[clock].last_work - loops->of_clock.items[clock].first_work;
}

static inline bool loops_serves(const struct loops *loops, uint32_t clock) {
    return loops->timeline->clocks.items[clock].calls == CALLS_REQUESTS;
}

#endif
