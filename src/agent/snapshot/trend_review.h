/* Has the snapshot policy look at the new samples, and does the part of its decision that needs the lock. */
#ifndef STANCH_AGENT_SNAPSHOT_TREND_REVIEW_H
#define STANCH_AGENT_SNAPSHOT_TREND_REVIEW_H

#include "trend/snapshot_policy.h"

/* Call it at a safe point. The decision's suspects are empty. */
struct decision trend_review_make(struct window window);

#endif
