/* What forked children tell their parent through memory that they share with it, since a child may be killed at any
 * moment: which of its blocks their collectors free, and what went wrong. */
#ifndef STANCH_AGENT_CORE_FORKED_CHILDREN_H
#define STANCH_AGENT_CORE_FORKED_CHILDREN_H

#include "trend/timeline.h"

enum { CHILD_TALLIES = 1024 };

/* Of all children, the first to leave one is heard. */
struct child_message {
    enum { MESSAGE_NONE, MESSAGE_BEGUN, MESSAGE_WRITTEN } state;
    char text[LONGEST_EXCEPTION];
};

/* Parent and child have the same numbers for the sites from before the fork. */
struct child_reports {
    struct child_frees frees[CHILD_TALLIES];
    struct child_message error;
    struct child_message stop;
};

/* These three need the lock. */
void forked_children_prepare(void);
/* Before the child begins its own record. */
void forked_children_become_one(void);
/* Appends to the timeline what the children have told since the last call. */
void forked_children_add_rows(void);

/* Called for each block that is freed inside a collection. */
void forked_children_see_collected(uint32_t site, uint64_t size, uint32_t born);
/* Called for each CUDA error that is met inside one. */
void forked_children_see_error(const char *error);
/* For an agent that stops, and cannot say so in the record. */
void forked_children_see_stop(const char *reason);

#endif
