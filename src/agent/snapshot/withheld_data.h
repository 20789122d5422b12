/* What a snapshot's clone gets of the job's memory. It runs in the job, needs the lock, and allocates nothing, so that
 * no failure can come between a mark and its removal.
 *
 * Tensor data is marked MADV_WIPEONFORK for the moment of the clone, which then neither shares it nor copies its page
 * tables. That mark is apart from the MADV_DONTFORK that the job may have set. The job's own forks wait for the lock,
 * and so never see it. */
#ifndef STANCH_AGENT_SNAPSHOT_WITHHELD_DATA_H
#define STANCH_AGENT_SNAPSHOT_WITHHELD_DATA_H

#include "base/mappings.h"

/* Other threads must not free anything between these two. */
bool withheld_data_mark(void); /* fails with errno set, and nothing done */
void withheld_data_unmark(void);
/* How much of what is withheld is resident. It takes time in proportion. */
uint64_t withheld_data_bytes(void);
/* What the job could read as its data was withheld. */
struct spans withheld_data_job_spans(void);

#endif
