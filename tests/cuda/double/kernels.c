/* Kernel launches. They count as work on a stream and compute nothing. */
#include "streams.h"

typedef struct {
    unsigned x, y, z;
} Extent;

/* The start of cudaLaunchConfig_t. */
typedef struct {
    Extent grid, block;
    size_t shared_size;
    Stream *stream;
} Launch;

/* The start of cudaFuncAttributes. */
typedef struct {
    size_t shared_size, constant_size, local_size;
    int most_threads, registers, ptx_version, binary_version;
} KernelAttributes;

static const KernelAttributes any_kernel = {
    .most_threads = 1024, .registers = 32, .ptx_version = 80, .binary_version = 80};
static _Thread_local Launch pending;

EXPORT Status cudaLaunchKernel(void *kernel, Extent grid, Extent block, void **arguments, size_t shared_size,
                               Stream *stream) {
    (void)kernel, (void)grid, (void)block, (void)arguments, (void)shared_size;
    return RUNTIME(stream_submit(stream));
}

EXPORT Status cudaLaunchKernelExC(const Launch *launch) { return RUNTIME(stream_submit(launch->stream)); }
EXPORT Status cudaFuncGetAttributes(KernelAttributes *attributes) { return RUNTIME(STORE(attributes, any_kernel)); }
EXPORT Status cudaFuncSetAttribute(void) { return RUNTIME(SUCCESS); }
EXPORT Status cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks) { return RUNTIME(STORE(blocks, 2)); }
EXPORT Status cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks) { return RUNTIME(STORE(blocks, 2)); }

/* What nvcc makes of <<<...>>>. The last two are new in CUDA 13. */
// NOLINTBEGIN(bugprone-reserved-identifier)
EXPORT Status __cudaPushCallConfiguration(Extent grid, Extent block, size_t shared_size, Stream *stream) {
    call_count();
    pending = (Launch){grid, block, shared_size, stream};
    return SUCCESS;
}

EXPORT Status __cudaPopCallConfiguration(Extent *grid, Extent *block, size_t *shared_size, Stream **stream) {
    call_count();
    *grid = pending.grid;
    *block = pending.block;
    *shared_size = pending.shared_size;
    return STORE(stream, pending.stream);
}

EXPORT Status __cudaGetKernel(void **kernel, void *function) { return RUNTIME(STORE(kernel, function)); }

EXPORT Status __cudaLaunchKernel(void *kernel, Extent grid, Extent block, void **arguments, size_t shared_size,
                                 Stream *stream) __attribute__((alias("cudaLaunchKernel")));
// NOLINTEND(bugprone-reserved-identifier)
