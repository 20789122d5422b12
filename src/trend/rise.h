/* Whether a series keeps rising. Saw-teeth, one-off jumps and whatever filled up and levelled off do not. */
#ifndef STANCH_TREND_RISE_H
#define STANCH_TREND_RISE_H

#include <stdbool.h>
#include <stddef.h>

#include "trend/thresholds.h"

struct point {
    double step;
    double bytes;
};

struct rise {
    size_t first; /* the point from which it rises */
    double rate;  /* bytes a step */
};

/* `points` are in order of step. `earlier_peak` is the most that the series held before its first point. */
bool rise_find(const struct point *points, size_t count, double earlier_peak, struct rise *out);
/* The least-squares slope. */
double rise_slope(const struct point *points, size_t count);
/* The median from one point to the next, of two or more. */
double rise_median_slope(const struct point *points, size_t count);

#endif
