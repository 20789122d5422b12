#include "streams.h"

#include <stdlib.h>

/* NULL, cudaStreamLegacy and cudaStreamPerThread all stand for the legacy stream here. */
enum { LAST_DEFAULT_HANDLE = 2 };
enum { NON_BLOCKING = 1, LEAST_PRIORITY = 0, GREATEST_PRIORITY = -5 };

Stream *stream_of(Stream *handle) {
    static Stream legacy[DEVICE_COUNT];
    if ((uintptr_t)handle > LAST_DEFAULT_HANDLE) return handle;
    Stream *stream = &legacy[device_current()];
    stream->device = device_current();
    stream->is_legacy = true;
    return stream;
}

static Status create(Stream **handle, unsigned flags, int priority) {
    Stream *stream = malloc(sizeof *stream);
    if (!stream) return OUT_OF_MEMORY;
    *stream = (Stream){.device = device_current(), .priority = priority, .is_blocking = !(flags & NON_BLOCKING)};
    return STORE(handle, stream);
}

static Status destroy(Stream *handle) {
    if (stream_of(handle)->is_legacy) return INVALID_HANDLE;
    if (handle->capture) return capture_check_stream_wait(handle);
    free(handle);
    return SUCCESS;
}

static Status tell_priorities(int *least, int *greatest) {
    if (least) *least = LEAST_PRIORITY;
    if (greatest) *greatest = GREATEST_PRIORITY;
    return SUCCESS;
}

EXPORT Status cudaStreamCreate(Stream **stream) { return RUNTIME(create(stream, 0, 0)); }
EXPORT Status cudaStreamCreateWithFlags(Stream **stream, unsigned flags) { return RUNTIME(create(stream, flags, 0)); }
EXPORT Status cudaStreamCreateWithPriority(Stream **stream, unsigned flags, int priority) {
    return RUNTIME(create(stream, flags, priority));
}
EXPORT Status cudaStreamDestroy(Stream *stream) { return RUNTIME(destroy(stream)); }
EXPORT Status cudaStreamGetPriority(Stream *stream, int *priority) {
    return RUNTIME(STORE(priority, stream_of(stream)->priority));
}
EXPORT Status cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    return RUNTIME(tell_priorities(least, greatest));
}
EXPORT Status cudaStreamQuery(Stream *stream) { return RUNTIME(capture_check_stream_wait(stream_of(stream))); }
EXPORT Status cudaStreamSynchronize(Stream *stream) { return RUNTIME(capture_check_stream_wait(stream_of(stream))); }
