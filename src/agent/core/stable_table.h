/* Tables that never move, so that threads can read them without the lock, and that are mostly never used. Under
 * `ulimit -v` the unused part would be taken from the job, so there they are mapped as they fill. These need the lock.
 */
#ifndef STANCH_AGENT_CORE_STABLE_TABLE_H
#define STANCH_AGENT_CORE_STABLE_TABLE_H

#include <stddef.h>

/* Zeroed, with its first 64 KiB ready for use. */
void *stable_table_make(size_t most_bytes);
/* Makes this many of its bytes ready. */
void stable_table_extend(void *table, size_t bytes);

#endif
