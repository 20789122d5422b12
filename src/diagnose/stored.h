/* One process's diagnosis on disk, so that a thousand ranks can be merged without reading their snapshots again.
 * It is only a cache: whenever it does not fit, the diagnosis is made afresh. */
#ifndef STANCH_DIAGNOSE_STORED_H
#define STANCH_DIAGNOSE_STORED_H

#include "diagnose/finding.h"

#define STORED_SUFFIX ".findings"

/* How many findings, notes, breakdowns and charts a diagnosis had before a process added its own. */
struct extent {
    size_t findings;
    size_t notes;
    size_t breakdowns;
    size_t charts;
};

struct extent stored_extent(const struct diagnosis *diagnosis);
/* `inputs` is a digest of whatever the diagnosis depends on. A failure to write is not an error. */
void stored_write(const char *path, uint64_t inputs, struct diagnosis *diagnosis, struct extent from,
                  struct process *process);
/* Adds what the file has to the diagnosis. Returns false, having added nothing, unless it is whole and fits. */
bool stored_read(const char *path, uint64_t inputs, struct diagnosis *diagnosis, struct process *process);

#endif
