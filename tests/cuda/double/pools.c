/* The stream-ordered allocator behind PyTorch's backend:cudaMallocAsync. A pool keeps nothing that was freed. */
#include "regions.h"
#include "streams.h"

/* Values of cudaMemPoolAttr. */
enum { RESERVED_NOW = 5, RESERVED_PEAK, USED_NOW, USED_PEAK };

typedef struct {
    uint64_t used, peak;
} Pool;

static Pool pools[DEVICE_COUNT];

static Status allocate(void **address, size_t size, Stream *stream) {
    int device = stream_of(stream)->device;
    Status status = stream_submit(stream);
    if (!status) status = region_create(address, size, REGION_POOLED, device);
    if (status) return status;
    Pool *pool = &pools[device];
    pool->used += size;
    if (pool->used > pool->peak) pool->peak = pool->used;
    return SUCCESS;
}

static Status release(void *address, Stream *stream) {
    Status status = stream_submit(stream);
    if (status || !address) return status;
    Region *region = region_starting_at(address, REGION_POOLED);
    if (!region) return INVALID_VALUE;
    pools[region->device].used -= region->size;
    region_destroy(region);
    return SUCCESS;
}

static Status read_attribute(const Pool *pool, int attribute, uint64_t *value) {
    if (attribute == RESERVED_NOW || attribute == USED_NOW) return STORE(value, pool->used);
    if (attribute == RESERVED_PEAK || attribute == USED_PEAK) return STORE(value, pool->peak);
    return NOT_SUPPORTED;
}

static Status write_attribute(Pool *pool, int attribute) {
    if (attribute == RESERVED_PEAK || attribute == USED_PEAK) pool->peak = pool->used;
    return SUCCESS;
}

EXPORT Status cudaMallocAsync(void **address, size_t size, Stream *stream) {
    return RUNTIME(allocate(address, size, stream));
}
EXPORT Status cudaFreeAsync(void *address, Stream *stream) { return RUNTIME(release(address, stream)); }
EXPORT Status cudaDeviceGetDefaultMemPool(Pool **pool, int device) {
    return RUNTIME(device_exists(device) ? STORE(pool, &pools[device]) : INVALID_DEVICE);
}
EXPORT Status cudaMemPoolGetAttribute(Pool *pool, int attribute, uint64_t *value) {
    return RUNTIME(read_attribute(pool, attribute, value));
}
EXPORT Status cudaMemPoolSetAttribute(Pool *pool, int attribute) { return RUNTIME(write_attribute(pool, attribute)); }
EXPORT Status cudaMemPoolSetAccess(void) { return RUNTIME(SUCCESS); }
EXPORT Status cudaMemPoolTrimTo(void) { return RUNTIME(SUCCESS); }

/* What a capture allocates is counted in the device's pool, so graphs have no memory of their own. */
EXPORT Status cudaDeviceGetGraphMemAttribute(int device, int attribute, uint64_t *value) {
    (void)attribute;
    return RUNTIME(device_exists(device) ? STORE(value, 0) : INVALID_DEVICE);
}

EXPORT Status cudaDeviceSetGraphMemAttribute(void) { return RUNTIME(SUCCESS); }
