/* Copies and fills. They avoid writing zeros to a device's pages, lest a leak on the device grow the host too. */
#include "regions.h"
#include "streams.h"

#include <string.h>

enum { CHUNK = 4096 };

/* Where the host finds these bytes, or NULL if they run past their region. */
static char *locate(char *address, size_t size) {
    const Region *region = region_containing(address);
    if (!region || !region_is_on_device(region)) return address;
    size_t offset = (size_t)(address - region->start);
    return size <= region->size - offset ? region->contents + offset : NULL;
}

static void copy_differences(char *to, const char *from, size_t size) {
    for (size_t done = 0; done < size; done += CHUNK) {
        size_t length = size - done < CHUNK ? size - done : CHUNK;
        if (memcmp(to + done, from + done, length) != 0) memmove(to + done, from + done, length);
    }
}

static Status copy(char *destination, char *source, size_t size, Stream *stream) {
    Status status = stream_submit(stream);
    if (status || !size || stream_of(stream)->capture) return status;
    char *to = locate(destination, size), *from = locate(source, size);
    if (!to || !from) return INVALID_VALUE;
    if (to == destination)
        memmove(to, from, size);
    else
        copy_differences(to, from, size);
    return SUCCESS;
}

static Status copy_and_wait(char *destination, char *source, size_t size) {
    Status status = capture_check_unsafe_call();
    return status ? status : copy(destination, source, size, NULL);
}

static Status fill(char *destination, int byte, size_t size, Stream *stream) {
    Status status = stream_submit(stream);
    if (status || !size || stream_of(stream)->capture) return status;
    char *to = locate(destination, size);
    if (!to) return INVALID_VALUE;
    if (byte || to == destination)
        memset(to, byte, size);
    else
        region_clear(to, size);
    return SUCCESS;
}

EXPORT Status cudaMemcpy(void *destination, void *source, size_t size) {
    return RUNTIME(copy_and_wait(destination, source, size));
}

EXPORT Status cudaMemcpyAsync(void *destination, void *source, size_t size, int direction, Stream *stream) {
    (void)direction;
    return RUNTIME(copy(destination, source, size, stream));
}

EXPORT Status cudaMemcpyPeerAsync(void *destination, int to_device, void *source, int from_device, size_t size,
                                  Stream *stream) {
    return RUNTIME(device_exists(to_device) && device_exists(from_device) ? copy(destination, source, size, stream)
                                                                          : INVALID_DEVICE);
}

EXPORT Status cudaMemset(void *destination, int byte, size_t size) {
    return RUNTIME(fill(destination, byte, size, NULL));
}
EXPORT Status cudaMemsetAsync(void *destination, int byte, size_t size, Stream *stream) {
    return RUNTIME(fill(destination, byte, size, stream));
}
