/* The samples over which a loop is judged: all of its own, or those of one run of an inner loop. */
#ifndef STANCH_TREND_STRETCHES_H
#define STANCH_TREND_STRETCHES_H

#include "trend/loops.h"

struct stretch {
    uint32_t clock;
    uint64_t turns;
    id_vec samples;    /* as indices into the timeline's */
    VEC(double) steps; /* the clock's count at each of them */
    size_t last_run;   /* where in these its last run begins */
    double least_gain; /* a site that leaves less behind is not suspect */
    bool has_end;      /* its last sample is from after its last turn */
    uint32_t near_end; /* of a short loop: a sample from inside its last turn, or 0 */
    bool is_run;
    bool runs_again;
    bool is_detail;   /* its turns are too few or too slight to be more than parts of an outer one */
    bool is_step;     /* it turns with the optimizer, or with the marked steps */
    bool works;       /* it trains or serves, so it is not there to fill something */
    bool constructs;  /* it is a few turns of a constructor or a comprehension, and does no such work */
    bool is_followed; /* by a later loop */
};

typedef VEC(struct stretch) stretches;

/* The whole of a clock. That of seconds leaves out the time until the job's last long loop has ended. */
struct stretch stretches_whole(const struct loops *loops, uint32_t clock);
/* Adds the runs that have samples enough, if it has run more than once. */
void stretches_add_runs(const struct loops *loops, uint32_t clock, stretches *out);
void stretches_free_one(struct stretch *stretch);

#endif
