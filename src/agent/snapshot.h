/* Clones the process. The child reads the heap and writes its graph while the job goes on. */
#ifndef STANCH_AGENT_SNAPSHOT_H
#define STANCH_AGENT_SNAPSHOT_H

#include "heap/torch_layout.h"

/* Call it between two bytecodes, with the GIL. */
void snapshot_take(const struct torch_layout *torch);
/* Collects the children that have ended, and notes in the record why any of them failed. */
void snapshot_reap(void);
void snapshot_restart(void);

#endif
