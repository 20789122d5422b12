#ifndef STANCH_FOREIGN_TORCH_CALIBRATION_H
#define STANCH_FOREIGN_TORCH_CALIBRATION_H

#include "foreign/torch/torch.h"

/* The size of the live block that starts at `address`, or 0. */
typedef size_t block_size_function(uintptr_t address);

struct probe {
    const char *source; /* of python/stanch/_probe.py */
    const mappings *memory;
    block_size_function *block_size;
};

/* Runs the probe script against the imported `torch` and measures its layout. Needs the GIL, and runs Python code.
 *
 * On failure `out->complete` is false and `problem` says why. Returns false only if an exception that belongs to
 * the job, such as KeyboardInterrupt, arrived meanwhile; it is then still set. */
bool calibrate(const struct probe *probe, struct torch_layout *out, char *problem, size_t problem_size);

#endif
