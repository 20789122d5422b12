/* A timeline turned round: for each site, its bytes at each sample of a stretch. */
#ifndef STANCH_TREND_HISTORIES_H
#define STANCH_TREND_HISTORIES_H

#include "trend/rise.h"
#include "trend/stretches.h"

/* Each site's rows of one table, from the latest back. All are indices plus one. */
struct chains {
    id_vec latest;
    id_vec previous;
};

/* The most that a site has had, with what collections have freed, and the first row that had it. */
struct site_high {
    int64_t bytes;
    uint32_t row;
};

/* All zeroes before the first update. */
struct histories {
    const struct timeline *timeline;
    struct chains changes;
    struct chains deaths;
    VEC(struct site_high) highs;
};

/* Of one site, or the sum of several. */
struct history {
    series live;
    series total;        /* with what collections have freed */
    series aged;         /* what of `live` lasts for TURNS_TO_AGE more; the last points may yet lose some */
    double earlier_peak; /* of `total`, before the stretch began */
    double new_blocks;
    double contained;
    struct point first_drop; /* of aged blocks: the step by which they were gone, and their bytes */
    bool rests;              /* for turns on end, with blocks that it frees when it next runs */
};

/* Takes in the rows that are new. */
void histories_update(struct histories *histories, const struct timeline *timeline);
void histories_free(struct histories *histories);
/* The site's row as of this sample, or all zeroes. */
struct change histories_at(const struct histories *histories, uint32_t site, uint32_t sample);
/* The latest sample up to this one before which the site gained or lost blocks, or 0. */
uint32_t histories_last_move(const struct histories *histories, uint32_t site, uint32_t sample);
/* Of its gains from one sample to the next that come to so many bytes; 0 with none. */
uint64_t histories_least_gain(const struct histories *histories, uint32_t site, uint64_t at_least);
/* The first row after this sample in which the site has less than so many bytes, or all zeroes. Its `spent` and
 * `halved` are only those since the row before. */
struct change histories_fall(const struct histories *histories, uint32_t site, uint32_t sample, double bytes);
/* `out` may be in use, or all zeroes. */
void histories_read(const struct histories *histories, const uint32_t *sites, size_t count,
                    const struct stretch *stretch, struct history *out);
void history_free(struct history *history);

#endif
