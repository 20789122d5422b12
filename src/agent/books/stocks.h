/* Asks the kernel how many descriptors, threads and mappings the process has, and how many more it may have. What the
 * hooks have not seen of them goes to a site with no line. */
#ifndef STANCH_AGENT_BOOKS_STOCKS_H
#define STANCH_AGENT_BOOKS_STOCKS_H

#include <stdbool.h>
#include <stdint.h>

/* Takes the lock. */
void stocks_read(uint64_t threads, uint64_t descendants);
/* Whether one of them has risen often enough for its lines to be wanted. */
bool stocks_are_rising(void);

#endif
