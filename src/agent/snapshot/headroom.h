/* How much more memory this process may use before the kernel ends something. Safe in a signal handler. */
#ifndef STANCH_AGENT_SNAPSHOT_HEADROOM_H
#define STANCH_AGENT_SNAPSHOT_HEADROOM_H

#include <stdint.h>

/* The least that the machine, the process's cgroup or any cgroup above it has left. `root` is "" but in tests. */
uint64_t headroom_measure(const char *root);
/* How much of that a snapshot's child must leave. It is more where a kill of the child would take the job along. */
uint64_t headroom_reserve(const char *root);
/* How many more threads and processes its cgroups and the kernel allow, or UINT64_MAX. */
uint64_t headroom_in_tasks(const char *root);

#endif
