/* Follows the trend as a job runs, and decides when to look at Python's small objects and when to take a snapshot.
 * It only decides: agent/snapshot/trend_review.c acts. */
#ifndef STANCH_TREND_SNAPSHOT_POLICY_H
#define STANCH_TREND_SNAPSHOT_POLICY_H

#include "trend/suspects.h"

/* A job of ten steps must be judged, so the first snapshot comes before then, and native stacks before that. */
enum { FIRST_REVIEW = 6 };
/* More than a forked child does before it is back in Python. */
enum { WORK_OF_A_FORK = 8192 };
/* Bytes a step. Less than this may be only what shows of a leak of small objects. */
enum { NOTABLE_RATE = 16 * 1024 };

/* How far the watch of one stretch has come. */
struct stretch_watch {
    uint32_t clock;
    bool is_main; /* it follows no other */
    bool inner_was_watched;
    bool looked_again; /* for the small objects that go with a suspect */
    uint32_t samples;
    uint64_t window_changed; /* at which of its steps */
    struct {
        uint64_t step;
        int64_t live;
        double rate;
        uint32_t rises;
    } snapshot;
};

/* All zeroes before the first review. */
struct snapshot_policy {
    size_t reviewed; /* of the timeline's samples */
    bool has_begun;
    struct stretch_watch watch;
    VEC(struct stretch_watch) set_aside;
};

/* The time in which Python's small objects are tracked. */
struct window {
    bool is_open;
    uint64_t objects; /* that it has tracked since it opened */
};

struct decision {
    bool window_is_open;
    bool looks_closer; /* each of the next ticks should have a sample */
    bool has_looked;   /* at the suspects, which are otherwise empty */
    bool takes_snapshot;
    struct suspects suspects;
};

/* Goes through the samples since the last call. `live` is the bytes of all sites at the latest. Free the suspects. */
void snapshot_policy_review(struct snapshot_policy *policy, const struct timeline *timeline, struct window window,
                            int64_t live, struct decision *out);
void snapshot_policy_free(struct snapshot_policy *policy);

#endif
