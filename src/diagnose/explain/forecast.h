/* When the job would run out of memory or of a resource, if it went on leaking as it did. */
#ifndef STANCH_DIAGNOSE_EXPLAIN_FORECAST_H
#define STANCH_DIAGNOSE_EXPLAIN_FORECAST_H

#include "diagnose/finding.h"

struct forecast {
    const struct chart
        *chart; /* of the process and device that get there first; NULL if none does, none knows, or one already has */
    enum limit limit;
    double room;    /* what is left under it */
    size_t sharers; /* the leaking ranks or workers that use it up together */
    bool is_of_workers;
    double steps;   /* from the chart's last point */
    double seconds; /* 0 if the steps were too quick to time */
};

struct forecast forecast_make(const struct diagnosis *diagnosis);
const char *forecast_limit_name(enum limit limit);

#endif
