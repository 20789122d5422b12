/* Hints to the compiler, for the code that runs at every allocation. */
#ifndef STANCH_AGENT_HOT_H
#define STANCH_AGENT_HOT_H

/* All that such a function calls is compiled into it, unless that is marked APART. */
#define WHOLE __attribute__((flatten, hot))
#define APART __attribute__((noinline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#endif
