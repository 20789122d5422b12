/* Streams, and their capture into graphs. */
#pragma once

#include "double.h"

enum { MOST_CAPTURED_STREAMS = 64 };

/* For each stream of a capture, how many of its operations come before this point. */
typedef struct {
    uint32_t operations[MOST_CAPTURED_STREAMS];
} Progress;

typedef struct Capture Capture;

typedef struct {
    int device, priority;
    bool is_legacy, is_blocking;
    Capture *capture; /* The rest means something only while this is set. */
    size_t seat;      /* This stream's index in a Progress. */
    Progress progress;
} Stream;

/* A point in a capture, as an event remembers it. It may outlive the capture. Id 0 is no capture. */
typedef struct {
    uint64_t capture_id;
    Progress progress;
} CapturePoint;

/* The stream for a caller's handle, which may be one of the constants for the current device's default stream. */
Stream *stream_of(Stream *handle);
/* Puts one operation on the stream, or into its capture. */
Status stream_submit(Stream *handle);

/* Each check returns the error for an action that a capture forbids, and then also invalidates that capture. */
Status capture_check_unsafe_call(void);
Status capture_check_stream_wait(const Stream *stream);
Status capture_check_device_wait(int device);
Status capture_check_point_wait(const CapturePoint *point);

Status capture_mark(const Stream *stream, CapturePoint *point);
/* Makes the stream depend on the point, which draws it into the point's capture. */
Status capture_follow(Stream *stream, const CapturePoint *point);

/* What a capture leaves behind. It is also its own executable form: a replay does nothing. */
typedef struct {
    size_t node_count;
} Graph;
