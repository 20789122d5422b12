/* Follows each large block for --stop-at and --peak, and has a snapshot taken at the peak.
 *
 * This folder is idle without those two. It only reads what the job does, and never keeps or frees a tensor. */
#ifndef STANCH_AGENT_PEAK_PEAK_WATCH_H
#define STANCH_AGENT_PEAK_PEAK_WATCH_H

#include "agent/core/recording.h"

/* Reads what `stanch run` asks for. */
void peak_watch_start(void);
/* Turns on or off what --peak does. */
void peak_watch_explain(bool on);
/* The calling thread uses the tensor data that starts here. `flags` are of enum lifetime_flag. */
void peak_watch_see_use(uintptr_t data, uint8_t flags);

/* Only for Python, at a safe point after calibration: begins or ceases to hear of uses, as is wanted by now. Returns
 * false if an exception of the job's own is then set. */
bool tensor_uses_look(void);

#endif
