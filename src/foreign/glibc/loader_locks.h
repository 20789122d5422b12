/* The dynamic loader's locks. Its functions wait for them without limit, and their holder may be waiting for the GIL
 * that the agent has, or may not have come along into a child. Take these before the agent's own lock. */
#ifndef STANCH_FOREIGN_GLIBC_LOADER_LOCKS_H
#define STANCH_FOREIGN_GLIBC_LOADER_LOCKS_H

#include <stdbool.h>

enum loader_part {
    LOADER_LIST, /* enough for dl_iterate_phdr */
    LOADER_ALL,  /* for dlopen and dlsym too */
};

/* Finds the locks. Where it cannot, the rest of these do nothing, and succeed. */
void loader_learn(void);
/* Waits a short while. After true, the loader's functions will not block, and loader_release must follow. */
bool loader_hold(enum loader_part part);
void loader_release(enum loader_part part);
/* For the child of a fork, in which a lock that the job held stays so for good. */
void loader_see_fork(void);
bool loader_is_lost(void);
/* For a snapshot's child, which is the only thread. */
void loader_break_lock(void);

#endif
