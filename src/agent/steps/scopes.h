/* Begins that need their ends. Only those whose end is overdue reach the record, and one that ends after all is taken
 * back, so that the report judges by how the run was left. */
#ifndef STANCH_AGENT_STEPS_SCOPES_H
#define STANCH_AGENT_STEPS_SCOPES_H

#include "agent/core/recording.h"

struct scope {
    enum scope_sort sort;
    const char *name;
    uint64_t key;
    const char *label; /* says which one it is, or is NULL */
    uint8_t space;
    uint32_t site;
};

/* These take the lock. All but the first need only the sort, the name and the key. */
void scopes_begin(struct scope scope);
void scopes_end(struct scope scope);
void scopes_expect_end(struct scope scope);
/* Says that an overdue scope is about to be ended by Stanch and not by the job, so that it is still reported. */
void scopes_take_over(struct scope scope);
bool scopes_are_open(void);
/* Called as an exception is thrown. One that `spoils_captures` is the affair of every thread's captures. */
void scopes_see_exception(const char *thrown, uint32_t site, bool spoils_captures);

/* These need it. */
void scopes_add_rows(void);
void scopes_see_exit(void);
/* Forgets those that are not overdue. */
void scopes_excuse(void);
/* Whether any but a pool's is overdue. */
bool scopes_are_overdue(void);

#endif
