/* Notices that the job has imported PyTorch, and calibrates against it. */
#ifndef STANCH_AGENT_PYTHON_TORCH_WATCH_H
#define STANCH_AGENT_PYTHON_TORCH_WATCH_H

#include "heap/torch_layout.h"

/* Needs the GIL. Returns false if an exception of the job's own, such as KeyboardInterrupt, is now set. */
bool torch_watch_look(void);
/* Not complete until calibration has succeeded. */
const struct torch_layout *torch_watch_layout(void);

#endif
