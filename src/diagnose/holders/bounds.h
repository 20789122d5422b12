/* Whether the container that grows declares a bound, such as a deque's maxlen. */
#ifndef STANCH_DIAGNOSE_HOLDERS_BOUNDS_H
#define STANCH_DIAGNOSE_HOLDERS_BOUNDS_H

#include "diagnose/holders/causes.h"

struct bound {
    const char *name; /* "maxlen", "maxsize", "TORCH_FR_BUFFER_SIZE"; NULL if there is no bound */
    double limit;     /* items */
    double items;     /* at the snapshot; 0 if not known */
};

/* A bounded container above or below something unbounded that grows is no bound. Where several containers share the
 * position, the numbers are sums over those that hold anything suspect, and each of them must have a bound. */
struct bound bounds_find(const struct analysis *analysis, const struct causes *causes, const struct cause *cause);

#endif
