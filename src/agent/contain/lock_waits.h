/* Puts a limit on how long the job's finalizers wait for a lock of the threading module, while containment runs them.
 *
 * The lock's holder may be the very thread that runs the finalizer, or be waiting for another lock that the finalizer
 * has. A wait that reaches the limit raises TimeoutError, which lets go of those. These need the GIL. */
#ifndef STANCH_AGENT_CONTAIN_LOCK_WAITS_H
#define STANCH_AGENT_CONTAIN_LOCK_WAITS_H

#include <stdbool.h>

enum { SECONDS_FOR_A_LOCK = 10 };

/* Only one thread at a time may be in here. `before_wait` may be NULL. */
void lock_waits_limit(void (*work)(void), void (*before_wait)(void));
/* Whether any wait has reached the limit. */
bool lock_waits_gave_up(void);

#endif
