/* The libraries that call the user's functions again and again, with no loop around the call that is worth counting. */
#ifndef STANCH_AGENT_STACKS_DISPATCHERS_H
#define STANCH_AGENT_STACKS_DISPATCHERS_H

#include "trend/timeline.h"

/* What the calls are that code in this file makes. */
enum calls dispatchers_find(const char *file);

#endif
