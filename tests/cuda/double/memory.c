/* Plain device memory and pinned host memory. */
#include "regions.h"
#include "streams.h"

/* The part of cudaPointerAttributes that CUDA 12 and 13 share. */
typedef struct {
    enum { MEMORY_UNREGISTERED, MEMORY_HOST, MEMORY_DEVICE } type;
    int device;
    void *device_pointer, *host_pointer;
} PointerAttributes;

enum { NO_DEVICE = -2 };

static Status allocate(void **address, size_t size, RegionKind kind) {
    Status status = capture_check_unsafe_call();
    return status ? status : region_create(address, size, kind, device_current());
}

static Status release(void *address, RegionKind kind) {
    Status status = capture_check_unsafe_call();
    if (status || !address) return status;
    Region *region = region_starting_at(address, kind);
    if (!region) return INVALID_VALUE;
    region_destroy(region);
    return SUCCESS;
}

static Status register_pages(void *address, size_t size) {
    Status status = capture_check_unsafe_call();
    return status ? status : region_register(address, size);
}

static Status unregister_pages(void *address) {
    return region_starting_at(address, REGION_REGISTERED) ? release(address, REGION_REGISTERED) : NOT_REGISTERED;
}

static PointerAttributes describe(void *address) {
    const Region *region = region_containing(address);
    if (!region) return (PointerAttributes){MEMORY_UNREGISTERED, NO_DEVICE, NULL, address};
    if (region_is_on_device(region)) return (PointerAttributes){MEMORY_DEVICE, region->device, address, NULL};
    return (PointerAttributes){MEMORY_HOST, region->device, address, address};
}

EXPORT Status cudaMalloc(void **address, size_t size) { return RUNTIME(allocate(address, size, REGION_DEVICE)); }
EXPORT Status cudaFree(void *address) { return RUNTIME(release(address, REGION_DEVICE)); }
EXPORT Status cudaHostAlloc(void **address, size_t size) { return RUNTIME(allocate(address, size, REGION_PINNED)); }
EXPORT Status cudaMallocHost(void **address, size_t size) { return RUNTIME(allocate(address, size, REGION_PINNED)); }
EXPORT Status cudaFreeHost(void *address) { return RUNTIME(release(address, REGION_PINNED)); }
EXPORT Status cudaHostRegister(void *address, size_t size) { return RUNTIME(register_pages(address, size)); }
EXPORT Status cudaHostUnregister(void *address) { return RUNTIME(unregister_pages(address)); }
EXPORT Status cudaPointerGetAttributes(PointerAttributes *attributes, void *address) {
    return RUNTIME(STORE(attributes, describe(address)));
}
