/* Whether a series keeps rising. Saw-teeth, one-off jumps and whatever filled up and levelled off do not. */
#ifndef STANCH_TREND_RISE_H
#define STANCH_TREND_RISE_H

#include "base/vec.h"
#include "trend/thresholds.h"

struct point {
    double step;
    double bytes;
};

typedef VEC(struct point) series;

struct rise {
    size_t first; /* the point from which it rises */
    double rate;  /* bytes a step */
};

/* The gains of a series that it never loses again. */
struct strikes {
    uint32_t count;
    double bytes;
    double one_offs;      /* the bytes that were left out as such */
    double longest_pause; /* in steps, between two of them */
    double shortest_pause;
    double since_last;
    bool in_every_turn; /* or most, wherever its points are close enough to tell */
};

/* One edge of the band in which a series swings: it gained so much in so many steps, up to this level. */
struct swing {
    double gain;
    double steps;
    double level;
};

/* `points` are in order of step. `earlier_peak` is the most that the series held before its first point. */
bool rise_find(const struct point *points, size_t count, double earlier_peak, struct rise *out);
/* For a series whose falls may hide its trend: its peaks if they have risen by a real share, or else its floor.
 * A floor that has risen and then paused counts only as far as the peaks have. */
struct swing rise_of_swings(const struct point *points, size_t count);
/* Takes the one-off jumps out of the points, which are all of them unless there are `fewest`, and counts the rest. */
struct strikes rise_count_strikes(struct point *points, size_t count, size_t fewest);
/* For how many turns it has ceased to rise, or 0 if that may be a pause. */
double rise_level_turns(const struct point *points, size_t count);
/* The least-squares slope. */
double rise_slope(const struct point *points, size_t count);
/* The median from one point to the next, of two or more. */
double rise_median_slope(const struct point *points, size_t count);

#endif
