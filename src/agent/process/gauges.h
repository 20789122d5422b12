/* Reads what live bytes do not show: resident memory, malloc's free space, and the processes that this one started. */
#ifndef STANCH_AGENT_PROCESS_GAUGES_H
#define STANCH_AGENT_PROCESS_GAUGES_H

/* Adds a gauge to the timeline, unless gauges have had their share of the time. Call it at a safe point. */
void gauges_read(void);

#endif
