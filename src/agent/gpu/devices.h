/* Notices which devices the job uses, hooks those that can be watched, and notes the others. Needs the GIL.
 *
 * This folder has the hooks by which a device's blocks come in, each of which hands them to alloc/tracking.h. It makes
 * no call to a device but the job's own. */
#ifndef STANCH_AGENT_GPU_DEVICES_H
#define STANCH_AGENT_GPU_DEVICES_H

void devices_look(void);
/* Asks PyTorch's allocator what waits on a stream. That is a copy of its counters, and no CUDA call. */
void devices_read_reserves(void);

#endif
