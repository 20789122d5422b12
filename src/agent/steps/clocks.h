/* Counts the ticks of every clock, and samples the ledger at some of them: at each of the first, then ever more thinly.
 *
 * This folder says when a step has ended, and writes the timeline then. It runs inside hooks, so it only counts, and
 * asks a safe point for the rest. */
#ifndef STANCH_AGENT_STEPS_CLOCKS_H
#define STANCH_AGENT_STEPS_CLOCKS_H

#include "agent/core/recording.h"

/* These need the lock. clocks_add returns 0 when there are too many. */
uint32_t clocks_add(struct clock clock);
void clocks_set_count(uint32_t clock, uint64_t count);
void clocks_take_sample(uint32_t sampled, enum ending ending);
/* Makes every clock sample each of its next ticks again. */
void clocks_look_closer(void);

/* This takes it, and returns false if the agent is off. */
bool clocks_sample_now(void);
/* These take it when a sample is due. */
APART void clocks_tick(uint32_t clock, uint32_t ticks);
APART void clocks_see_end(uint32_t clock, enum ending ending);
APART void clocks_count_seconds(void);
/* For stanch.step() and stanch_step(). */
void clocks_mark_step(void);

/* Whether the job marks its own steps. */
bool clocks_are_explicit(void);

#endif
