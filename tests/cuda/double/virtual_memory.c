/* The driver's calls behind PyTorch's expandable_segments:True. */
#include "regions.h"

enum { GRANULE = 2 << 20 };

/* The start of CUmemAllocationProp. */
typedef struct {
    int type, handle_types, location_type, device;
} Request;

/* A handle is the allocation's size plus its device, which fits below the granule. So it needs no record. */
typedef uint64_t Handle;

static int device_of(Handle handle) { return (int)(handle % GRANULE); }
static size_t size_of(Handle handle) { return handle - handle % GRANULE; }

static Status create(Handle *handle, size_t size, const Request *request) {
    if (!size || size % GRANULE) return INVALID_VALUE;
    if (!device_exists(request->device)) return INVALID_DEVICE;
    return device_take(request->device, size) ? STORE(handle, size + (Handle)request->device) : OUT_OF_MEMORY;
}

static Status release(Handle handle) {
    if (!size_of(handle) || !device_exists(device_of(handle))) return INVALID_VALUE;
    device_give_back(device_of(handle), size_of(handle));
    return SUCCESS;
}

static Region *reservation_around(const char *address, size_t size) {
    Region *region = region_containing(address);
    if (!region || region->kind != REGION_RESERVED) return NULL;
    return size <= region->size - (size_t)(address - region->start) ? region : NULL;
}

static Status map(char *address, size_t size, size_t offset, Handle handle) {
    Region *region = reservation_around(address, size);
    if (!region || offset || size > size_of(handle) || !device_exists(device_of(handle))) return INVALID_VALUE;
    region->device = device_of(handle);
    return SUCCESS;
}

static Status unmap(char *address, size_t size) {
    const Region *region = reservation_around(address, size);
    if (!region) return INVALID_VALUE;
    region_clear(region->contents + (address - region->start), size);
    return SUCCESS;
}

static Status end_reservation(void *address, size_t size) {
    Region *region = region_starting_at(address, REGION_RESERVED);
    if (!region || region->size != size) return INVALID_VALUE;
    region_destroy(region);
    return SUCCESS;
}

EXPORT Status cuMemAddressReserve(void **address, size_t size) {
    return DRIVER(region_create(address, size, REGION_RESERVED, device_current()));
}
EXPORT Status cuMemAddressFree(void *address, size_t size) { return DRIVER(end_reservation(address, size)); }
EXPORT Status cuMemCreate(Handle *handle, size_t size, const Request *request) {
    return DRIVER(create(handle, size, request));
}
EXPORT Status cuMemRelease(Handle handle) { return DRIVER(release(handle)); }
EXPORT Status cuMemMap(void *address, size_t size, size_t offset, Handle handle) {
    return DRIVER(map(address, size, offset, handle));
}
EXPORT Status cuMemUnmap(void *address, size_t size) { return DRIVER(unmap(address, size)); }
EXPORT Status cuMemSetAccess(void *address, size_t size) {
    return DRIVER(reservation_around(address, size) ? SUCCESS : INVALID_VALUE);
}
EXPORT Status cuMemGetAllocationGranularity(size_t *size) { return DRIVER(STORE(size, GRANULE)); }

/* PyTorch 2.6 looks these up with the rest, and fails if one is missing. */
EXPORT Status cuMemExportToShareableHandle(void) { return DRIVER(NOT_SUPPORTED); }
EXPORT Status cuMemImportFromShareableHandle(void) { return DRIVER(NOT_SUPPORTED); }
EXPORT Status cuMemsetD32Async(void) { return DRIVER(NOT_SUPPORTED); }
EXPORT Status cuStreamWriteValue32(void) { return DRIVER(NOT_SUPPORTED); }
EXPORT Status cuMulticastAddDevice(void) { return DRIVER(NOT_SUPPORTED); }
EXPORT Status cuMulticastBindMem(void) { return DRIVER(NOT_SUPPORTED); }
EXPORT Status cuMulticastCreate(void) { return DRIVER(NOT_SUPPORTED); }
