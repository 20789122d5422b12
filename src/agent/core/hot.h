/* Hints to the compiler, for the code that runs at every allocation. */
#ifndef STANCH_AGENT_CORE_HOT_H
#define STANCH_AGENT_CORE_HOT_H

/* All that such a function calls is compiled into it, unless that is marked APART. */
#define WHOLE __attribute__((flatten, hot))
#define APART __attribute__((noinline))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Counters that threads update without the lock. A lost update costs a little accuracy and nothing else. */
#define RELAXED_GET(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)
#define RELAXED_SET(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELAXED)
#define RELAXED_ADD(variable, amount) \
    __extension__({ \
        __typeof__(variable) sum_ = RELAXED_GET(variable) + (amount); \
        RELAXED_SET(variable, sum_); \
        sum_; \
    })

#endif
