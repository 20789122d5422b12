/* Goes through the process's resident pages that lie in no large block, and sorts them by their mapping. Its cost
 * follows the number of mappings and blocks, and not the size of the tensors. */
#ifndef STANCH_AGENT_BOOKS_PAGE_AUDIT_H
#define STANCH_AGENT_BOOKS_PAGE_AUDIT_H

#include "agent/core/recording.h"

/* Where untracked memory lies, if it is not known whose code mapped it. */
enum origin_sort { ORIGIN_ANONYMOUS = 1, ORIGIN_SHARED, ORIGIN_STACKS, ORIGIN_HEAP, ORIGIN_COPIES, ORIGIN_SORTS };

struct page_audit {
    /* These three count pages whether they are resident or not. */
    int64_t large_blocks;
    int64_t shared_blocks; /* the part of those that is shared memory */
    int64_t heap_room;     /* what malloc's heaps have beside them */
    int64_t in_heaps;      /* the resident part of that */
    int64_t statics;
    int64_t stacks;
    int64_t own;     /* Stanch's, which is a part of the next as well */
    int64_t unknown; /* in any other private memory */
    int64_t copies;  /* the part of that which is written pages of mapped files */
    int64_t unknown_shared;
};

/* Needs the lock. It gives up after so much CPU time, or sooner among very many mappings. It also renews
 * recording.page_audit. */
bool page_audit_run(double seconds, struct page_audit *out);
/* For what the caller finds that the audit has missed, or has counted too much. */
void page_audit_add(uintptr_t maker, int64_t bytes);
/* The one that has gained most. Call it once after each audit. */
struct origin page_audit_conclude(void);

#endif
