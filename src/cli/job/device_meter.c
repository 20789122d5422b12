#include "cli/job/device_meter.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "foreign/cuda/cuda.h"
#include "record/facts.h"

enum { MOST_PROCESSES = 1024 };

static void *library(void) { return dlopen(NVML_LIBRARY, RTLD_LAZY); }

bool device_meter_exists(void) { return library() != NULL; }

/* In a container with its own ids, the driver gives the host's, and none of them is the job's. */
void device_meter_read(struct map *out) {
    static struct nvml_process processes[MOST_PROCESSES];
    int (*start)(void) = (int (*)(void))dlsym(library(), "nvmlInit_v2");
    int (*device_at)(unsigned, void **) = (int (*)(unsigned, void **))dlsym(library(), "nvmlDeviceGetHandleByIndex_v2");
    int (*count_devices)(unsigned *) = (int (*)(unsigned *))dlsym(library(), "nvmlDeviceGetCount_v2");
    int (*list)(void *, unsigned *, struct nvml_process *) =
        (int (*)(void *, unsigned *, struct nvml_process *))dlsym(library(), "nvmlDeviceGetComputeRunningProcesses_v3");
    unsigned devices = 0;
    if (!start || !device_at || !count_devices || !list || start() != NVML_SUCCESS ||
        count_devices(&devices) != NVML_SUCCESS)
        return;
    for (unsigned index = 0; index < devices; index++) {
        void *device = NULL;
        unsigned count = MOST_PROCESSES;
        if (device_at(index, &device) != NVML_SUCCESS || list(device, &count, processes) != NVML_SUCCESS) continue;
        for (const struct nvml_process *process = processes; process < processes + count; process++) {
            if (process->pid && process->bytes != NVML_UNKNOWN_BYTES)
                *map_slot(out, process->pid) += (uint32_t)(process->bytes / KIB);
        }
    }
}

void device_meter_store(const struct map *used, const struct diagnosis *diagnosis) {
    vec_each(const struct process, process, &diagnosis->processes) {
        double outside = process->left_out ? 0 : (double)map_get(used, (uint64_t)process->pid) * KIB;
        if (outside <= 0) continue;
        vec_each(const struct usage, usage, &diagnosis->usages) {
            if (&diagnosis->processes.items[usage->process] == process)
                outside -= usage->live + idle_total(usage->idle);
        }
        char path[PATH_MAX];
        char draft[PATH_MAX];
        char digits[32];
        TEXT_SET(path, "%s" DEVICE_SUFFIX, diagnosis_text(diagnosis, process->stem));
        TEXT_SET(draft, "%s~", path);
        TEXT_SET(digits, "%.0f\n", MAX(outside, 0));
        if (file_append(draft, digits, strlen(digits))) rename(draft, path);
    }
}
