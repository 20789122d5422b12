/* Who this process is: its name in the record, its rank, and its part in the job. All of this needs the lock. */
#ifndef STANCH_AGENT_CORE_IDENTITY_H
#define STANCH_AGENT_CORE_IDENTITY_H

#include <stdbool.h>

void identity_start(bool forked);
void identity_name_record(void);
/* Called for each new line that allocates. Some functions say what the process is for. */
void identity_see_function(const char *file, const char *function);
bool identity_is(const char *role);

#endif
