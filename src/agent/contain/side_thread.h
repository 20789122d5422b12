/* Runs finalizers that the job itself would not have run, on a thread that holds none of the job's locks.
 *
 * The job's thread waits, and goes on once the work has ended, has to wait for a lock, or has taken a second. All of
 * these need the GIL. */
#ifndef STANCH_AGENT_CONTAIN_SIDE_THREAD_H
#define STANCH_AGENT_CONTAIN_SIDE_THREAD_H

#include "foreign/cpython/cpython.h"

/* Does nothing if no thread can be made. `collects` says that the work is a run of the collector. */
void side_thread_run(void (*work)(void), bool collects);
bool side_thread_is_busy(void);
/* Python functions with no arguments, for the job to call before it forks and before it exits. */
PyObject *side_thread_fork_handler(void);
PyObject *side_thread_exit_handler(void);

#endif
