/* Follows the trend as a job runs, and decides when to look at Python's small objects and when to take a snapshot.
 * It only decides: agent/snapshot/trend_review.c acts. */
#ifndef STANCH_TREND_SNAPSHOT_POLICY_H
#define STANCH_TREND_SNAPSHOT_POLICY_H

#include "base/map.h"
#include "trend/suspects.h"

/* A job of ten steps must be judged, so the first snapshot comes before then, and native stacks before that. */
enum { FIRST_REVIEW = 6 };
/* More than a forked child does before it is back in Python. */
enum { WORK_OF_A_FORK = 8192 };
/* Bytes a step. A worker that leaks less is not worth a snapshot if one like it has taken one. */
enum { NOTABLE_RATE = 16 * 1024 };

/* What Python's small objects took at one turn. All zeroes while they are tracked. */
struct pooled_bytes {
    uint64_t turn;
    int64_t bytes;
};

/* How far the watch of one clock has come. */
struct clock_watch {
    uint32_t samples;
    uint32_t looked;       /* how many the timeline had at its last look */
    uint64_t window_until; /* the turn until which it wants small objects tracked */
    bool leaks_objects;
    struct pooled_bytes recent;
    struct pooled_bytes earlier; /* the one before, since that may be of this very turn */
};

/* What a suspect had when a snapshot was last taken for it. */
struct sighting {
    double bytes;
    uint32_t times;
    uint32_t sample;
    uint32_t
        aged_in; /* the outermost loop in which its gain was aged, or 0; to a loop around that, it may be a swing */
};

/* All zeroes before the first review. */
struct snapshot_policy {
    struct histories histories;
    struct loops loops;
    VEC(struct clock_watch) watches;
    VEC(struct sighting) sightings;
    size_t reviewed; /* of the timeline's samples */
    uint64_t spent;  /* on looks, in rows */
    bool has_begun;
    bool is_check;  /* so more steps are sure to come, and will give the suspects their native stacks */
    uint32_t step;  /* the clock that stands for the job so far */
    uint64_t steps; /* its turns so far */
    int64_t most_arenas;
    int64_t live_at_snapshot;
};

/* The time in which Python's small objects are tracked. */
struct window {
    bool is_open;
    uint64_t objects; /* that it has tracked since it opened */
    int64_t arenas;
    int64_t (*measure)(void); /* the bytes of all small objects, tracked or not; NULL with no Python */
};

struct decision {
    bool window_is_open;
    bool looks_closer; /* each of the next ticks should have a sample */
    bool has_looked;   /* at the end of a step, or at what is due */
    trends trends;
    const struct suspects *due; /* those of them that call for a snapshot, if any */
    bool takes_snapshot;        /* for the agent to say */
};

/* Goes through the samples since the last call. `live` is the bytes of all sites at the latest. Free the trends. */
void snapshot_policy_review(struct snapshot_policy *policy, const struct timeline *timeline, struct window window,
                            int64_t live, struct decision *out);
void snapshot_policy_free(struct snapshot_policy *policy);

#endif
