/* The sites whose memory keeps rising over a stretch, or would if the collector did not run. */
#ifndef STANCH_TREND_SUSPECTS_H
#define STANCH_TREND_SUSPECTS_H

#include "trend/stretches.h"

struct suspect {
    uint32_t site;
    uint32_t first_sample; /* where its rise starts */
    double rate;           /* bytes a step, with those that collections freed */
    double kept_rate;      /* the same without them */
    double block_rate;     /* live blocks a step, over the second half of the stretch */
    double gained;         /* live bytes at the end, above the lowest since the rise began */
    double peak;           /* the most that `gained` has been */
    double collected;      /* bytes that collections freed since the rise began */
    double contained;      /* bytes that containment freed, by a collection or otherwise */
    double span;           /* of a noisy one: the steps since then */
    uint32_t rises;        /* at how many samples it gained */
    /* Its count of blocks rises, under short-lived ones that drown its bytes. The rates are then only a guess. */
    bool noisy;
};

/* A site that is suspect only together with others of its line, for which `leader` stands. */
struct follower {
    uint32_t site;
    uint32_t leader;
};

struct suspects {
    VEC(struct suspect) list;
    VEC(struct follower) followers;
    id_vec samples;    /* the stretch's samples, as indices into the timeline's */
    VEC(double) steps; /* the clock's count at each of them */
    double rate;       /* sums over the list */
    double kept_rate;
    double gained;
    double pooled_rate;   /* the part of kept_rate that is Python's small objects */
    double doubtful_rate; /* left out of the list for frees of older blocks, which match it too poorly to be sure */
    double arena_rate;    /* how fast the arenas behind those objects grow, whether or not they are tracked */
    double unseen_rate;   /* the same, if the objects were not tracked for long enough to tell whose they are */
};

void suspects_find(const struct timeline *timeline, const struct stretch *stretch, struct suspects *out);
/* Fills in only `samples` and `steps`. */
void suspects_select_samples(const struct timeline *timeline, const struct stretch *stretch, struct suspects *out);
/* There must be one. */
const struct suspect *suspects_largest(const struct suspects *suspects);
void suspects_free(struct suspects *suspects);

#endif
