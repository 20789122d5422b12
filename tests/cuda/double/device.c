/* The devices: which one a thread uses, how full each is, and what they claim to be. */
#include "double.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_MIB = 8192 };
enum { CUDA_12, CUDA_13 };

/* A number known both as a cudaDeviceAttr and as a field of cudaDeviceProp, whose layout changed in CUDA 13.
 * Those fields that are size_t are written as int, into zeros, which needs a little-endian host. */
typedef struct {
    int attribute, value;
    size_t offset[2];
} Trait;

static const Trait traits[] = {
    {1, 1024, {320, 320}},                                                           /* maxThreadsPerBlock */
    {2, 1024, {324, 324}},                                                           /* maxThreadsDim */
    {3, 1024, {328, 328}},       {4, 64, {332, 332}},    {5, INT32_MAX, {336, 336}}, /* maxGridSize */
    {6, 65535, {340, 340}},      {7, 65535, {344, 344}}, {8, 48 << 10, {296, 296}},  /* sharedMemPerBlock */
    {10, 32, {308, 308}},                                                            /* warpSize */
    {12, 65536, {304, 304}},                                                         /* regsPerBlock */
    {16, 16, {388, 384}},                                                            /* multiProcessorCount */
    {39, 2048, {624, 604}},                                                          /* maxThreadsPerMultiProcessor */
    {75, 8, {360, 360}},                                                             /* major */
    {76, 0, {364, 364}},                                                             /* minor */
    {81, 164 << 10, {640, 624}},                                                     /* sharedMemPerMultiprocessor */
    {82, 65536, {648, 632}},                                                         /* regsPerMultiprocessor */
    {97, 163 << 10, {696, 672}},                                                     /* sharedMemPerBlockOptin */
    {106, 32, {712, 688}},                                                           /* maxBlocksPerMultiProcessor */
};
static const size_t properties_size[] = {[CUDA_12] = 1032, [CUDA_13] = 1008};
enum { NAME_SIZE = 256, UUID_OFFSET = 256, TOTAL_MEMORY_OFFSET = 288, MEMORY_POOLS_SUPPORTED = 115 };

static size_t used[DEVICE_COUNT];
static _Thread_local int current;

bool device_exists(int device) { return device >= 0 && device < DEVICE_COUNT; }
int device_current(void) { return current; }

size_t device_capacity(void) {
    static size_t capacity;
    if (!capacity) {
        const char *setting = getenv("CUDA_DOUBLE_MIB");
        capacity = (setting ? strtoul(setting, NULL, 10) : DEFAULT_MIB) << 20;
    }
    return capacity;
}

size_t device_available(int device) { return device_capacity() - used[device]; }

bool device_take(int device, size_t size) {
    if (size > device_available(device)) return false;
    used[device] += size;
    return true;
}

void device_give_back(int device, size_t size) { used[device] -= size; }

static Status describe(char *properties, int device, int layout) {
    if (!device_exists(device)) return INVALID_DEVICE;
    size_t capacity = device_capacity();
    memset(properties, 0, properties_size[layout]);
    snprintf(properties, NAME_SIZE, "CUDA double");
    properties[UUID_OFFSET] = (char)(device + 1);
    memcpy(properties + TOTAL_MEMORY_OFFSET, &capacity, sizeof capacity);
    for (size_t i = 0; i < COUNT(traits); i++)
        memcpy(properties + traits[i].offset[layout], &traits[i].value, sizeof traits[i].value);
    return SUCCESS;
}

static Status read_attribute(int *value, int attribute, int device) {
    if (!device_exists(device)) return INVALID_DEVICE;
    for (size_t i = 0; i < COUNT(traits); i++)
        if (traits[i].attribute == attribute) return STORE(value, traits[i].value);
    return STORE(value, attribute == MEMORY_POOLS_SUPPORTED);
}

static Status measure(size_t *available, size_t *total) {
    *available = device_available(current);
    return STORE(total, device_capacity());
}

/* A context counts as made from the start. Otherwise PyTorch's calls would depend on which thread came first. */
static Status read_context_state(int device, unsigned *flags, int *active) {
    if (!device_exists(device)) return INVALID_DEVICE;
    *flags = 0;
    return STORE(active, true);
}

EXPORT Status cudaDriverGetVersion(int *version) {
    call_count();
    return STORE(version, DRIVER_VERSION);
}

EXPORT Status cudaGetDeviceCount(int *count) { return RUNTIME(STORE(count, DEVICE_COUNT)); }
EXPORT Status cudaGetDevice(int *device) { return RUNTIME(STORE(device, current)); }
EXPORT Status cudaSetDevice(int device) {
    return RUNTIME(device_exists(device) ? STORE(&current, device) : INVALID_DEVICE);
}
EXPORT Status cudaMemGetInfo(size_t *available, size_t *total) { return RUNTIME(measure(available, total)); }

/* CUDA 12's header renames the call to _v2. CUDA 13 went back to the plain name. */
EXPORT Status cudaGetDeviceProperties_v2(char *properties, int device) {
    return RUNTIME(describe(properties, device, CUDA_12));
}
EXPORT Status cudaGetDeviceProperties(char *properties, int device) {
    return RUNTIME(describe(properties, device, CUDA_13));
}

EXPORT Status cudaDeviceGetAttribute(int *value, int attribute, int device) {
    return RUNTIME(read_attribute(value, attribute, device));
}
EXPORT Status cudaDeviceCanAccessPeer(int *can) { return RUNTIME(STORE(can, false)); }

EXPORT Status cuDeviceGet(int *device, int ordinal) {
    return DRIVER(device_exists(ordinal) ? STORE(device, ordinal) : INVALID_DEVICE);
}
EXPORT Status cuDeviceGetAttribute(int *value, int attribute, int device) {
    return DRIVER(read_attribute(value, attribute, device));
}
EXPORT Status cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    return DRIVER(read_context_state(device, flags, active));
}
EXPORT Status cuCtxGetCurrent(void **context) { return DRIVER(STORE(context, &used[current])); }
