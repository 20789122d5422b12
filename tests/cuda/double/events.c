/* Events, and the stall with which a test makes streams lag behind the host. */
#include "streams.h"

#include <stdatomic.h>
#include <stdlib.h>

/* The flag of cudaEventRecordWithFlags and cudaStreamWaitEvent that lets an event cross a capture's border. */
enum { EXTERNAL = 1 };

typedef struct {
    bool is_recorded;
    int device;
    uint64_t ready_at; /* The device's count of drains from which on the event is complete. */
    CapturePoint point;
} Event;

static atomic_bool stalled;
static _Atomic uint64_t drains[DEVICE_COUNT];

static Status create(Event **event) {
    *event = calloc(1, sizeof **event);
    return *event ? SUCCESS : OUT_OF_MEMORY;
}

static Status destroy(Event *event) {
    if (!event) return INVALID_HANDLE;
    free(event);
    return SUCCESS;
}

static Status record(Event *event, Stream *stream, unsigned flags) {
    if (!event) return INVALID_HANDLE;
    if (stream->capture && flags & EXTERNAL) return stream_submit(stream);
    Status status = capture_mark(stream, &event->point);
    if (status) return status;
    event->is_recorded = true;
    event->device = stream->device;
    event->ready_at = drains[stream->device] + stalled;
    return SUCCESS;
}

static Status query(const Event *event) {
    if (!event) return INVALID_HANDLE;
    Status status = capture_check_point_wait(&event->point);
    if (status) return status;
    return drains[event->device] < event->ready_at ? NOT_READY : SUCCESS;
}

static Status synchronize(Event *event) {
    Status status = query(event);
    return status == NOT_READY ? STORE(&event->ready_at, 0) : status;
}

static Status order_after(Stream *stream, const Event *event, unsigned flags) {
    if (!event) return INVALID_HANDLE;
    if (flags & EXTERNAL) return stream_submit(stream);
    return event->is_recorded ? capture_follow(stream, &event->point) : SUCCESS;
}

static Status time_between(float *milliseconds, const Event *start, const Event *end) {
    Status status = query(start);
    if (!status) status = query(end);
    if (status) return status;
    return start->is_recorded && end->is_recorded ? STORE(milliseconds, 0) : INVALID_HANDLE;
}

static Status drain(int device) {
    Status status = capture_check_device_wait(device);
    if (!status) drains[device]++;
    return status;
}

EXPORT Status cudaEventCreate(Event **event) { return RUNTIME(create(event)); }
EXPORT Status cudaEventCreateWithFlags(Event **event) { return RUNTIME(create(event)); }
EXPORT Status cudaEventDestroy(Event *event) { return RUNTIME(destroy(event)); }
EXPORT Status cudaEventRecord(Event *event, Stream *stream) { return RUNTIME(record(event, stream_of(stream), 0)); }
EXPORT Status cudaEventRecordWithFlags(Event *event, Stream *stream, unsigned flags) {
    return RUNTIME(record(event, stream_of(stream), flags));
}
EXPORT Status cudaEventQuery(Event *event) { return RUNTIME(query(event)); }
EXPORT Status cudaEventSynchronize(Event *event) { return RUNTIME(synchronize(event)); }
EXPORT Status cudaEventElapsedTime(float *milliseconds, Event *start, Event *end) {
    return RUNTIME(time_between(milliseconds, start, end));
}
EXPORT Status cudaStreamWaitEvent(Stream *stream, Event *event, unsigned flags) {
    return RUNTIME(order_after(stream_of(stream), event, flags));
}
EXPORT Status cudaDeviceSynchronize(void) { return RUNTIME(drain(device_current())); }

/* While on, a recorded event is not ready until the host synchronizes with it or with its device.
 * This is no call into CUDA: it takes no lock, is not counted and starts nothing. */
EXPORT void cuda_double_stall(int on) {
    stalled = on;
    for (int device = 0; !on && device < DEVICE_COUNT; device++) drains[device]++;
}
