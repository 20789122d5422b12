/* Reads what the kernel and malloc say of the process, and holds the ledger against it.
 *
 * This folder reads /proc and changes nothing that the job could see. It gets a small share of the job's time. */
#ifndef STANCH_AGENT_BOOKS_GAUGES_H
#define STANCH_AGENT_BOOKS_GAUGES_H

#include <stdbool.h>

/* For a safe point. Takes the lock. In other loops than that of the steps, it reads less often. */
void gauges_read(bool is_at_step);
/* The calling thread's CPU time. */
double gauges_cpu_seconds(void);

#endif
