/* The job's own pages that a driver has pinned. Linux does not share those with a child, but copies them in the clone.
 */
#ifndef STANCH_AGENT_LEDGER_PINNED_PAGES_H
#define STANCH_AGENT_LEDGER_PINNED_PAGES_H

#include <stddef.h>
#include <stdint.h>

/* For cudaHostRegister, whose pages the kernel does not count. These take the lock. */
void pinned_pages_add(const void *start, size_t size);
void pinned_pages_remove(const void *start);
/* Needs it. */
uint64_t pinned_pages_bytes(void);

#endif
