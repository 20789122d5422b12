/* Notices that the job has imported PyTorch, and calibrates against it. */
#ifndef STANCH_AGENT_PROCESS_TORCH_IMPORT_H
#define STANCH_AGENT_PROCESS_TORCH_IMPORT_H

#include "foreign/torch/torch.h"

/* Needs the GIL. Returns false if an exception of the job's own, such as KeyboardInterrupt, is now set. */
bool torch_import_look(void);
/* Not complete until calibration has succeeded. */
const struct torch_layout *torch_import_layout(void);

#endif
