/* Notices that the job has imported PyTorch, and calibrates against it. */
#ifndef STANCH_AGENT_PROCESS_TORCH_IMPORT_H
#define STANCH_AGENT_PROCESS_TORCH_IMPORT_H

#include <stdbool.h>

/* Call it at a safe point. Returns false if an exception of the job's own is now set. */
bool torch_import_look(void);

#endif
