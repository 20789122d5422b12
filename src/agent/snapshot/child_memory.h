/* Cuts the memory of a snapshot's child down to the job's pointers. Nothing may be allocated before the first call. */
#ifndef STANCH_AGENT_SNAPSHOT_CHILD_MEMORY_H
#define STANCH_AGENT_SNAPSHOT_CHILD_MEMORY_H

#include "heap/heap.h"

/* Set in the date of birth of a block that has been unmapped. */
enum { CHILD_MEMORY_DROPPED = 1 << 30 };

/* Fills in the heap's mappings and holes, and lets go of every file but the libraries. The job waits for this, since a
 * mapping keeps its file's locks, and keeps it from being sealed. */
bool child_memory_detach(struct heap *heap);
/* Gives up its share of the data that the clone was not spared, so that the job's writes make no copies. */
void child_memory_give_up_data(void);

#endif
