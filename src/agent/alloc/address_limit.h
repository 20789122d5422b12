/* Under `ulimit -v`, the map of live blocks takes address space from the job. Where an allocation fails for want of
 * just that, the agent stops and gives it back. */
#ifndef STANCH_AGENT_ALLOC_ADDRESS_LIMIT_H
#define STANCH_AGENT_ALLOC_ADDRESS_LIMIT_H

#include <stdbool.h>
#include <stddef.h>

/* Call it outside the lock, after so many bytes were refused. It returns once the room has been made, if it can be. */
void address_limit_make_room(size_t size);
/* Whether a refused allocation is worth a second try. */
bool address_limit_has_made_room(void);

#endif
