/* Native stacks are slow to take, so only a few allocations of each suspect site get one. */
#ifndef STANCH_AGENT_STACKS_BACKTRACES_H
#define STANCH_AGENT_STACKS_BACKTRACES_H

#include "agent/ledger/ledger.h"
#include "graph/graph.h"

/* For each site, how many more of its allocations are to get one. */
extern uint8_t backtraces_wanted[MOST_SITES];

/* Asks for the native stacks of the site's next allocations, unless that was done before. Needs the lock. */
void backtraces_want(uint32_t site);
/* Withdraws all such requests, which may then be made anew. Needs the lock. */
void backtraces_want_none(void);
/* Drops the stacks too, since the same lines may call other native code in the next session. Needs the lock. */
void backtraces_forget(void);
/* Must be called without the lock: unwinding can call the loader. */
APART void backtraces_capture(const void *block, uint32_t site, size_t size);
/* For a snapshot's child: names the frames and adds them to the graph. */
void backtraces_add_to(struct graph *graph);

#endif
