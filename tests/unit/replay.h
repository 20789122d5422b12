/* Plays a job through the agent's own steps, ledger and snapshot policy, with no process and no Python.
 *
 * A test writes the job either as its allocations, from which the steps are inferred, or as the live bytes of each line
 * at each step. Afterwards agent.timeline is what a record would have. */
#ifndef STANCH_TESTS_REPLAY_H
#define STANCH_TESTS_REPLAY_H

#include "agent/core/call_stack.h"
#include "agent/core/recording.h"

/* What the policy has done. Steps are those of the clock that it followed then. */
extern struct replay {
    struct window window;
    VEC(uint64_t) snapshots;
    VEC(uint64_t) window_changes;
} replay;

/* Begins a new job, whose window on small objects is open. */
void replay_start(void);

/* Loops and lines are of one script, and must be made in the order in which it has them. `outer` may be NULL. */
const struct stack *replay_loop(const struct stack *outer);
struct stack *replay_line(const struct stack *loop);
/* A line that calls this optimizer's step. */
struct stack *replay_optimizer(const struct stack *loop, const void *optimizer);

/* A safe point follows each of these. */
const void *replay_allocate(struct stack *line, size_t size);
const void *replay_malloc(struct stack *line, size_t size); /* a small block; NULL if it is skipped */
void replay_use(struct stack *line, size_t size);           /* allocates and frees */
void replay_step(void);                                     /* stanch.step() */

void replay_free(const void *block);
void replay_set_live(uint32_t site, int64_t bytes);

uint32_t replay_clock_of(const struct stack *loop);

/* What a diagnosis would take for the job's steps, and what it would make of one line, if any. */
struct replayed {
    uint32_t step;
    uint64_t steps;
    struct suspect suspect; /* all zeroes unless it rises */
    uint32_t clock;         /* that it follows */
    bool is_followed;
};

struct replayed replay_judge(const struct stack *line);

#endif
