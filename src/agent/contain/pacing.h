/* Decides when containment acts. Nothing says how many bytes are dead, so it goes by how far live bytes have risen. */
#ifndef STANCH_AGENT_CONTAIN_PACING_H
#define STANCH_AGENT_CONTAIN_PACING_H

#include <stdbool.h>

struct due {
    bool snapshot;
    bool attempt;
};

/* Call it at the end of each step, and then do what is due, the snapshot first. */
struct due pacing_see_step(void);
/* Returns true if it is too soon after an attempt. The snapshot then falls due later. */
bool pacing_defers_snapshot(void);

void pacing_begin_attempt(void);
/* Whether the attempt has so far freed most of the rise. */
bool pacing_has_paid(void);
/* Call it once in an attempt. Returns true if what this one and those before it have left is worth freeing. */
bool pacing_add_leftovers(void);
void pacing_end_attempt(void);

#endif
