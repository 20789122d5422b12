/* Shares the suspects' growth out among the things that hold it. The timeline says how much; the snapshot says who. */
#ifndef STANCH_DIAGNOSE_CAUSES_H
#define STANCH_DIAGNOSE_CAUSES_H

#include "diagnose/finding.h"
#include "diagnose/positions.h"
#include "trend/suspects.h"

struct cause {
    enum kind kind;
    enum fate fate;
    uint32_t holder; /* the position of what grows, or of where a dead path starts */
    bool recurs;     /* what it holds is many objects from many steps, and not a few that get larger */
    double rate;
    double bytes;
    double pooled_rate;
    uint32_t site;   /* the one that adds most */
    node_id example; /* a typical block of that site */
};

struct causes {
    VEC(struct cause) list;
    struct positions positions;
    VEC(double) unexplained;          /* for each suspect, the share of it that no cause has */
    double steps_in_slot[STEP_SLOTS]; /* the step that each bit of a step_set stands for */
};

void causes_find(const struct analysis *analysis, const struct suspects *suspects, struct causes *out);
void causes_free(struct causes *causes);

#endif
