/* Follows the trend as the job runs, and decides when to look closer and when to take a snapshot. Needs the lock. */
#ifndef STANCH_AGENT_SNAPSHOT_SNAPSHOT_POLICY_H
#define STANCH_AGENT_SNAPSHOT_SNAPSHOT_POLICY_H

#include <stdint.h>

void snapshot_policy_restart(void);
/* `live` is the bytes of all sites at the sample, which was taken at tick `count` of `clock`. */
void snapshot_policy_after_sample(uint32_t clock, uint64_t count, int64_t live);
/* Whether a tick of this clock is a step of the job, as far as is known yet. Needs no lock. */
bool snapshot_policy_is_step(uint32_t clock);
/* The clock of those steps, or 0 until one is chosen. Needs no lock. */
uint32_t snapshot_policy_followed_clock(void);

#endif
