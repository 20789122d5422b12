/* NVML, which comes with every driver. PyTorch 2.14 crashes without it when it maps an expandable segment.
 * PyTorch opens it by name, so it is a library of its own. It does not start CUDA, and its calls are not counted. */
#include "double.h"

#include <stdio.h>
#include <stdlib.h>

typedef enum { MANAGEMENT_SUCCESS = 0, MANAGEMENT_NOT_SUPPORTED = 3 } ManagementStatus;

/* The start of nvmlGpuFabricInfoV_t. */
typedef struct {
    unsigned version;
    unsigned char cluster[16];
    unsigned status, clique;
    unsigned char state;
} Fabric;

enum { FABRIC_NOT_SUPPORTED = 0 };

#define ANSWER(pointer, value) (*(pointer) = (value), MANAGEMENT_SUCCESS)

EXPORT ManagementStatus nvmlInit(void) { return MANAGEMENT_SUCCESS; }
EXPORT ManagementStatus nvmlInit_v2(void) { return MANAGEMENT_SUCCESS; }
EXPORT ManagementStatus nvmlSystemGetCudaDriverVersion_v2(int *version) { return ANSWER(version, DRIVER_VERSION); }
EXPORT ManagementStatus nvmlDeviceGetCount_v2(unsigned *count) { return ANSWER(count, DEVICE_COUNT); }
EXPORT ManagementStatus nvmlDeviceGetNvLinkRemoteDeviceType(void) { return MANAGEMENT_NOT_SUPPORTED; }
EXPORT ManagementStatus nvmlDeviceGetNvLinkRemotePciInfo_v2(void) { return MANAGEMENT_NOT_SUPPORTED; }

EXPORT ManagementStatus nvmlDeviceGetHandleByPciBusId_v2(const char *bus, void **device) {
    static char any_device;
    (void)bus;
    return ANSWER(device, &any_device);
}

EXPORT ManagementStatus nvmlDeviceGetComputeRunningProcesses(void *device, unsigned *count) {
    (void)device;
    return ANSWER(count, 0);
}

typedef struct {
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
} ProcessInfo;

static char devices[DEVICE_COUNT];

EXPORT ManagementStatus nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) {
    return ANSWER(device, &devices[index]);
}

/* The first device has the one process whose id and bytes a test has written to the file in CUDA_DOUBLE_USAGE. */
EXPORT ManagementStatus nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, ProcessInfo *out) {
    const char *path = getenv("CUDA_DOUBLE_USAGE");
    FILE *file = path && device == devices ? fopen(path, "r") : NULL;
    char line[64];
    *count = file && fgets(line, sizeof(line), file);
    if (file) fclose(file);
    if (!*count) return MANAGEMENT_SUCCESS;
    char *rest = NULL;
    out->pid = (unsigned)strtoul(line, &rest, 10);
    return ANSWER(&out->bytes, strtoull(rest, NULL, 10));
}

EXPORT ManagementStatus nvmlDeviceGetGpuFabricInfoV(void *device, Fabric *fabric) {
    (void)device;
    return ANSWER(&fabric->state, FABRIC_NOT_SUPPORTED);
}
