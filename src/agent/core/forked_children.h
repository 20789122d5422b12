/* Finds out which of this process's blocks the collectors of its forked children free. */
#ifndef STANCH_AGENT_CORE_FORKED_CHILDREN_H
#define STANCH_AGENT_CORE_FORKED_CHILDREN_H

#include "agent/core/agent.h"
#include "agent/ledger/shadow.h"

/* These four need the lock. */
void forked_children_prepare(void);
void forked_children_become_child(void);
void forked_children_restart(void);
/* Appends to the timeline what the children have freed since the last call. */
void forked_children_add_frees(void);

/* Called for each block that is freed inside a collection. */
void forked_children_see_collected(struct live_block block);
/* Called for each CUDA error that is met inside one. The parent learns of the first. */
void forked_children_see_error(const char *error);
/* For an agent that stops, and cannot say so in the record. Likewise. */
void forked_children_see_stop(const char *reason);

#endif
