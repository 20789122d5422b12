/* Shares the suspects' growth out among the things that hold it. The timeline says how much; the snapshot says who.
 *
 * This folder works on numbers alone, and puts nothing into words. */
#ifndef STANCH_DIAGNOSE_HOLDERS_CAUSES_H
#define STANCH_DIAGNOSE_HOLDERS_CAUSES_H

#include "diagnose/finding.h"
#include "diagnose/holders/positions.h"
#include "trend/suspects.h"

/* The first few that a cause has blocks of. */
struct some_sites {
    uint32_t items[16];
    size_t count;
};

struct cause {
    enum kind kind;
    enum fate fate;
    uint32_t holder; /* the position of what grows, or of where a dead path starts */
    bool recurs;     /* what it holds is many objects from many steps, and not a few that get larger */
    double rate;
    double bytes;
    double contained;
    double pooled_rate;
    double device_rate;
    double descriptor_rate;
    double spawning_rate; /* the part of its rate that is allocated while a process is started */
    uint32_t steps_out;   /* in how many it came to hold untracked memory; 0 unless that is most of its steps */
    struct some_sites sites;
    uint32_t suspect; /* the one that adds most */
    node_id example;  /* a typical block of that suspect */
    uint32_t number;
    node_id grows;  /* on the way to the example; see growing_part.h */
    bool is_nested; /* what it gains keeps growing too */
};

/* A block of a cause. */
struct member {
    node_id node;
    uint32_t cause; /* its number */
    bool is_aged;   /* it is from the older half of the cause's steps, and so no work in hand */
};

struct causes {
    VEC(struct cause) list;
    VEC(struct member) members;
    struct positions positions;
    VEC(double) unexplained;          /* for each suspect, the share of it that no cause has */
    double steps_in_slot[STEP_SLOTS]; /* the step that each bit of a step_set stands for */
};

void causes_find(const struct analysis *analysis, const struct suspects *suspects, struct causes *out);
/* The rate of something that these steps added between them; 0 if they are too few. */
double causes_per_step(const struct causes *causes, double amount, step_set steps);
void causes_free(struct causes *causes);

bool causes_site_starts_process(const struct timeline *timeline, uint32_t site);

#endif
