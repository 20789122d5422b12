/* Does what safe_point_request was asked for. */
#ifndef STANCH_AGENT_BARE_SAFE_POINT_H
#define STANCH_AGENT_BARE_SAFE_POINT_H

/* Call it where the allocator holds no block half-way, outside the lock. */
void safe_point_serve(void);

#endif
