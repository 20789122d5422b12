/* An allocator that orders nothing but the uses of one block, so that it hides no race from ThreadSanitizer. */
#ifndef STANCH_TESTS_THREADS_POOL_H
#define STANCH_TESTS_THREADS_POOL_H

#include "agent/contract.h"

struct allocator pool_start(void);

#endif
