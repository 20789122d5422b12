/* Python's small objects, which come from its own pools and not from malloc. Hooks on them are costly, so they are
 * tracked only while a window is open. The arenas that hold the pools are always tracked. */
#ifndef STANCH_AGENT_ALLOC_PYMALLOC_H
#define STANCH_AGENT_ALLOC_PYMALLOC_H

#include "trend/snapshot_policy.h"

void pymalloc_watch_arenas(void);
/* Opens or closes the window. Needs the GIL. Closing it forgets the objects that it saw. */
void pymalloc_set_window(bool open);
/* Closes it and leaves its objects in the ledger, which is much quicker, for a caller that clears that anyway. */
void pymalloc_drop_window(void);
struct window pymalloc_window(void);

#endif
