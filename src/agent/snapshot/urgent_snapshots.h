/* Snapshots that cannot wait for a safe point: when memory is at a limit or a peak, and when `stanch snapshot` asks. */
#ifndef STANCH_AGENT_SNAPSHOT_URGENT_SNAPSHOTS_H
#define STANCH_AGENT_SNAPSHOT_URGENT_SNAPSHOTS_H

#include <stddef.h>
#include <stdint.h>

/* Call it once Python has started, so that Python's own table of handlers stays as it would have been. */
void urgent_snapshots_listen(void);
/* Call it from the hook, before the caller learns of the failure and its frames let go of their memory. */
void urgent_snapshots_allocation_failed(size_t size, uint8_t space);
/* This counts as a failed allocation, unless it would replace the breakdown of one at which the job had more. */
void urgent_snapshots_ledger_is_full(size_t size);
/* For --stop-at. */
void urgent_snapshots_at_ceiling(void);
/* For --peak. Returns false if it is too early for one. */
bool urgent_snapshots_at_peak(uint8_t device);
/* Serves a request that found its thread inside the agent. */
void urgent_snapshots_catch_up(void);

#endif
