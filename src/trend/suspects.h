/* Judges each site by the loops around it, and gives it to the one that it follows. */
#ifndef STANCH_TREND_SUSPECTS_H
#define STANCH_TREND_SUSPECTS_H

#include "trend/suspect.h"

/* A site that is suspect only together with others of its line, for which `leader` stands. */
struct follower {
    uint32_t site;
    uint32_t leader;
};

/* Those that follow one stretch. */
struct suspects {
    struct stretch stretch;
    VEC(struct suspect) list;
    VEC(struct follower) followers;
    VEC(struct suspect) piles; /* the sites that have a resource, which are in none of the sums */
    double rate;               /* sums over the list */
    double kept_rate;
    double gained;
    double spent;
    double pooled_rate; /* the part of kept_rate that is Python's small objects */
    /* How fast blocks from before their tracking began are freed, so that new ones may only be taking their place. */
    double replaced_rate;
    double replaced_pooled_rate;
    double unseen_rate; /* of the arenas behind small objects, if those were not tracked for long enough */
};

typedef VEC(struct suspects) trends;

/* The first is that of the job's step, or of the nearest clock. A running job gives `since`, the first sample that it
 * has not looked at, and is told only of what has moved since. */
void suspects_find(const struct histories *histories, const struct loops *loops, const uint32_t *since, trends *out);
/* There must be one. */
const struct suspect *suspects_largest(const struct suspects *suspects);
void suspects_free(trends *all);

#endif
