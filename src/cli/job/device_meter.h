/* Asks NVIDIA's driver how much device memory each of the job's processes has, from outside the job. */
#ifndef STANCH_CLI_JOB_DEVICE_METER_H
#define STANCH_CLI_JOB_DEVICE_METER_H

#include "base/map.h"
#include "diagnose/finding.h"

/* Whether the machine has the library for that. */
bool device_meter_exists(void);
/* From each process's id to its KiB on all devices. This starts the library, so call it in a child. */
void device_meter_read(struct map *out);
/* Leaves beside each process's record how much more that is than the record has. */
void device_meter_store(const struct map *used, const struct diagnosis *diagnosis);

#endif
