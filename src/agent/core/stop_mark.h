/* Tells the report that this process's record lacks something, even where no byte can be written. */
#ifndef STANCH_AGENT_CORE_STOP_MARK_H
#define STANCH_AGENT_CORE_STOP_MARK_H

#include <stdbool.h>

/* Remembers which file standard error is. */
void stop_mark_start(void);
/* Leaves the reason in the record's folder, in place of an earlier one, and returns whether it could. Neither may
 * run in two threads at once. */
bool stop_mark_leave(const char *reason);
void stop_mark_remove(void);
/* Prints the reason, if that can do the job no harm. */
void stop_mark_announce(const char *reason);

#endif
