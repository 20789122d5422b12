/* Lets the steps vote. Paths that read the same lead to one position, and a position whose instances come from many
 * steps is where memory piles up. Repeats fold, so that a chain of any length is one position. */
#ifndef STANCH_DIAGNOSE_HOLDERS_POSITIONS_H
#define STANCH_DIAGNOSE_HOLDERS_POSITIONS_H

#include "diagnose/holders/analysis.h"
#include "trend/thresholds.h"

/* A leak shows in at least this many steps; what shows in fewer is the work in hand. */
enum { STEP_SLOTS = 64 };

/* A set of steps, each a bit. In a long run several steps share one. */
typedef uint64_t step_set;

static inline int steps_count(step_set steps) { return __builtin_popcountll(steps); }
static inline int steps_oldest(step_set steps) { return __builtin_ctzll(steps); }
static inline int steps_newest(step_set steps) { return STEP_SLOTS - 1 - __builtin_clzll(steps); }

struct position {
    uint32_t parent; /* 0 where paths start */
    uint32_t growth; /* the first position on the way here whose instances recur, or 0 */
    uint64_t symbol;
    step_set oldest; /* of what each instance holds */
    step_set newest;
    step_set made; /* the steps that made the instances themselves */
    uint16_t depth;
    uint8_t role;
    bool holds_growth;
};

/* A history grows only by gaining nodes. What they keep may seem to come from other steps, since an object from one of
 * Python's free lists has the date of its block's first use. */
static inline bool position_made_in(const struct position *position, int steps) {
    return position->role != ROLE_AUTOGRAD || steps_count(position->made) >= steps;
}

typedef VEC(step_set) step_sets;

struct positions {
    VEC(struct position) list; /* row 0 is "none" */
    id_vec of_node;            /* an inner part has its owner's; 0 for a node that leads to nothing suspect */
    step_sets held;            /* for each node, the steps of the suspect nodes that it leads to */
};

struct dates {
    int steps_to_recur;   /* fewer than usual in a rise that has only a few strikes */
    step_sets of_birth;   /* for each value of a node's `born`; no step for those before the rise */
    step_sets of_suspect; /* for each node, the step that made it if it is suspect, and otherwise no step */
};

static inline step_set dates_of_birth(const struct dates *dates, const struct node *node) {
    return dates->of_birth.items[node->born < dates->of_birth.count ? node->born : dates->of_birth.count - 1];
}

void positions_find(const struct analysis *analysis, const struct dates *dates, struct positions *out);
void positions_free(struct positions *positions);

#endif
