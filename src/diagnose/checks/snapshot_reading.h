/* What the snapshots make of each stretch's suspects, before any threshold is applied. */
#ifndef STANCH_DIAGNOSE_CHECKS_SNAPSHOT_READING_H
#define STANCH_DIAGNOSE_CHECKS_SNAPSHOT_READING_H

#include "diagnose/holders/bounds.h"
#include "diagnose/holders/holdings.h"

/* Snapshots are large, so they are asked for only when something grows. */
struct snapshots {
    /* Gives the newest for `age` 0, and so on. Returns false when there are no more. The caller frees the graph. */
    bool (*load)(void *context, size_t age, struct graph *out);
    void *context;
    size_t count;
    const char *problem; /* why the latest that failed did so, or "" */
    bool were_discarded;
};

enum { LARGE_BUFFER = 64 * 1024 };

struct lead {
    struct finding finding;
    uint32_t site;        /* the one that adds most */
    double block_size;    /* of a typical block of that site */
    bool holds_buffers;   /* that block is a tensor's or an array's data, or large, or on a device */
    double spawning_rate; /* the part of its rate that is allocated while a process is started */
    uint32_t steps_out;   /* in how many it came to hold untracked memory; 0 unless that is most of its steps */
    struct some_sites sites;
    struct suspect suspect;
    struct holding holding;
    struct bound bound;
    bool maps_descriptors; /* the snapshot has shown those behind its mappings */
    bool is_pooled;        /* most of it is Python's small objects */
    bool may_replace;      /* older blocks are freed about as fast, and no second snapshot has settled it */
    bool shares_storage;   /* that block is the data of several tensors */
};

/* The function of the user's that most threads are in. */
struct crowd {
    name_id function;
    uint32_t threads;
};

struct reading {
    VEC(struct lead) leads;
    VEC(double) unexplained; /* for each suspect, the share of it that no lead has; empty with no snapshot */
    double explained_rate;
    VEC(struct suspect) piles; /* those in bytes that its leads have taken on */
    struct crowd crowd;        /* only where something piles up */
};

/* `out` has one for each of the trends. */
void readings_take(struct diagnosis *diagnosis, const struct timeline *timeline, const trends *all,
                   const struct snapshots *snapshots, struct reading *out);
void reading_free(struct reading *reading);
bool reading_lacks_calibration(const struct timeline *timeline);

#define READING_INCOMPLETE \
    "a part of the heap could not be read, so holders may be missing; memory that is marked MADV_DONTFORK, as for " \
    "InfiniBand, is hidden from a snapshot"

#endif
