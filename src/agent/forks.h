/* Finds out which of this process's blocks the collectors of its forked children free. */
#ifndef STANCH_AGENT_FORKS_H
#define STANCH_AGENT_FORKS_H

#include "agent/agent.h"
#include "agent/shadow.h"

/* These four need the lock. */
void forks_prepare(void);
void forks_become_child(void);
void forks_restart(void);
/* Appends to the timeline what the children have freed since the last call. */
void forks_add_frees(void);

/* Called for each block that is freed inside a collection. */
void forks_see_collected(struct live_block block);
/* Called for each CUDA error that is met inside one. The parent learns of the first. */
void forks_see_error(const char *error);
/* For an agent that stops, and cannot say so in the record. Likewise. */
void forks_see_stop(const char *reason);

#endif
