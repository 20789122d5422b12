/* All that is known of the CUDA runtime and of PyTorch's allocator on top of it: their numbers, layouts and names.
 *
 * This folder has no code, since the agent makes no CUDA call. The hooks on the job's calls are in agent/gpu. */
#ifndef STANCH_FOREIGN_CUDA_CUDA_H
#define STANCH_FOREIGN_CUDA_CUDA_H

#include <stdint.h>

enum cuda_result {
    CUDA_SUCCESS = 0,
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_NOT_INITIALIZED = 3,
    /* After these two, the stream's capture goes on. */
    CUDA_CAPTURE_UNMATCHED = 903,
    CUDA_CAPTURE_WRONG_THREAD = 908,
};

/* Of totalGlobalMem in cudaDeviceProp. */
enum { CUDA_TOTAL_MEMORY_OFFSET = 288 };

/* These are the starts of file names. The first is also that of the runtime's. */
#define CUDA_LIBRARIES "libcuda"
#define CUDA_DRIVER_LIBRARY "libcuda.so"
#define CUDA_RUNTIME_LIBRARY "libcudart"
#define CUDA_ALLOCATOR_LIBRARY "libc10_cuda"

/* The variable that points to the allocator, and the functions by which it tells the profiler of each block and of each
 * failure. Older releases pass its totals as signed numbers. */
#define CUDA_ALLOCATOR_VARIABLE "_ZN3c104cuda20CUDACachingAllocator9allocatorE"
#define CUDA_REPORT_BLOCK "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define CUDA_REPORT_BLOCK_SIGNED "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE"
#define CUDA_REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define CUDA_REPORT_FAILURE_SIGNED "_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE"

/* NVML comes with the driver, and answers any process. */
#define NVML_LIBRARY "libnvidia-ml.so.1"
#define NVML_UNKNOWN_BYTES UINT64_MAX
enum { NVML_SUCCESS = 0 };

/* nvmlProcessInfo_t, as nvmlDeviceGetComputeRunningProcesses_v3 fills it. */
struct nvml_process {
    unsigned pid;
    uint64_t bytes;
    unsigned gpu_instance;
    unsigned compute_instance;
};

enum { TORCH_DEVICE_CUDA = 1 };

/* As c10::Device is passed. */
struct torch_device {
    int8_t type;
    int8_t index;
};

/* As c10's MempoolId_t is passed. */
struct pool_id {
    uint64_t of_graph;
    uint64_t of_user;
};

#endif
