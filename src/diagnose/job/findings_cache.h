/* One process's diagnosis on disk, so that a thousand ranks can be merged without reading their snapshots again.
 * It is only a cache: whenever it does not fit, the diagnosis is made afresh. */
#ifndef STANCH_DIAGNOSE_JOB_FINDINGS_CACHE_H
#define STANCH_DIAGNOSE_JOB_FINDINGS_CACHE_H

#include "diagnose/finding.h"

#define STORED_SUFFIX ".findings"

/* How many findings, notes, breakdowns, charts and peaks a diagnosis had before a process added its own. */
struct extent {
    size_t findings;
    size_t notes;
    size_t breakdowns;
    size_t charts;
    size_t peaks;
};

struct extent findings_cache_extent(const struct diagnosis *diagnosis);
/* `inputs` is a digest of whatever the diagnosis depends on. A failure to write is not an error. */
void findings_cache_write(const char *path, uint64_t inputs, struct diagnosis *diagnosis, struct extent from,
                          struct process *process);
/* Adds what the file has to the diagnosis. Returns false, having added nothing, unless it is whole and fits. */
bool findings_cache_read(const char *path, uint64_t inputs, struct diagnosis *diagnosis, struct process *process);

#endif
