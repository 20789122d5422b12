/* When the job would run out of memory, if it went on leaking as it did. */
#ifndef STANCH_DIAGNOSE_EXPLAIN_FORECAST_H
#define STANCH_DIAGNOSE_EXPLAIN_FORECAST_H

#include "diagnose/finding.h"

struct forecast {
    const struct chart
        *chart; /* of the process and device that get there first; NULL if none does, none knows, or one already has */
    enum limit limit;
    double room;    /* what is left under it */
    size_t sharers; /* the leaking ranks that use it up together */
    size_t alike;   /* for a child or a worker: how many of its role leak on its host, itself included */
    double steps;   /* from the chart's last point */
    double seconds; /* 0 if the steps were too quick to time */
};

struct forecast forecast_make(const struct diagnosis *diagnosis);
const char *forecast_limit_name(enum limit limit);

#endif
