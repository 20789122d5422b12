/* A timeline turned round: for each site, its live bytes at each sample of a stretch. */
#ifndef STANCH_TREND_HISTORIES_H
#define STANCH_TREND_HISTORIES_H

#include "trend/rise.h"
#include "trend/stretches.h"

struct series {
    VEC(struct point) points;
    double earlier_peak; /* the most that it held before the stretch began */
};

struct dated_change {
    uint32_t change;
    uint32_t sample;
    uint32_t next; /* the same site's next change, as an index plus one */
};

struct histories {
    const struct timeline *timeline;
    uint64_t after_work;
    const id_vec *samples;
    VEC(struct dated_change) changes;
    id_vec first;
    id_vec lengths; /* for each site, how many changes it has within the stretch */
    /* The sum of the sites that were added since the last clearing. */
    struct series live;
    struct series total; /* with what collections have freed */
    struct series blocks;
    double contained; /* what containment had freed by the last sample */
};

/* `samples` are the stretch's, at least one, and `steps` has its clock's count at each. */
void histories_open(const struct timeline *timeline, const struct stretch *stretch, const id_vec *samples,
                    const double *steps, struct histories *out);
void histories_clear(struct histories *histories);
void histories_add(struct histories *histories, uint32_t site);
void histories_free(struct histories *histories);

#endif
