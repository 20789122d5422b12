/* Splits resident memory into parts that add up, and gives the ledger what is left over as a site of its own. */
#ifndef STANCH_AGENT_BOOKS_BOOKS_H
#define STANCH_AGENT_BOOKS_BOOKS_H

#include <stdbool.h>
#include <stdint.h>

/* In bytes, from the kernel and the allocators. */
struct totals {
    int64_t anonymous;
    int64_t shared;
    int64_t files;
    int64_t malloc_free; /* glibc's; negative if it does not say */
    int64_t other_free;
};

struct allowance {
    double seconds; /* for one audit */
    bool is_ample;  /* if not, only a large rise gets one */
};

/* Takes the lock. If the totals have moved in a way that the ledger has not, it audits the pages. */
void books_balance(struct totals totals, struct allowance allowance);

#endif
