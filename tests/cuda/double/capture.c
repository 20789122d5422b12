/* The rules of stream capture, as cuda_runtime_api.h and the programming guide state them. */
#include "streams.h"

#include <pthread.h>
#include <stdlib.h>

typedef enum { MODE_GLOBAL, MODE_THREAD_LOCAL, MODE_RELAXED } Mode;
typedef enum { STATE_NONE, STATE_ACTIVE, STATE_INVALIDATED } State;

struct Capture {
    uint64_t id;
    State state;
    Mode mode;
    pthread_t thread;
    Graph *graph;
    Stream *streams[MOST_CAPTURED_STREAMS]; /* The first is where it began. */
    size_t stream_count;
    Capture *next;
};

static Capture *underway;
static _Thread_local Mode thread_mode;

static State state_of(const Stream *stream) { return stream->capture ? stream->capture->state : STATE_NONE; }
static bool began_on_this_thread(const Capture *capture) { return pthread_equal(capture->thread, pthread_self()); }

static Status invalidate(Capture *capture, Status reason) {
    capture->state = STATE_INVALIDATED;
    return reason;
}

static Capture *find(uint64_t id) {
    Capture *capture = underway;
    while (capture && capture->id != id) capture = capture->next;
    return capture;
}

static bool admit(Capture *capture, Stream *stream) {
    if (capture->stream_count == MOST_CAPTURED_STREAMS) return false;
    stream->capture = capture;
    stream->seat = capture->stream_count++;
    stream->progress = (Progress){0};
    capture->streams[stream->seat] = stream;
    return true;
}

static bool forbids_unsafe_calls(const Capture *capture) {
    if (thread_mode == MODE_RELAXED) return false;
    if (began_on_this_thread(capture)) return capture->mode != MODE_RELAXED;
    return thread_mode == MODE_GLOBAL && capture->mode == MODE_GLOBAL;
}

Status capture_check_unsafe_call(void) {
    Status status = SUCCESS;
    for (Capture *capture = underway; capture; capture = capture->next)
        if (forbids_unsafe_calls(capture)) status = invalidate(capture, CAPTURE_UNSUPPORTED);
    return status;
}

Status capture_check_stream_wait(const Stream *stream) {
    return stream->capture ? invalidate(stream->capture, CAPTURE_UNSUPPORTED) : capture_check_unsafe_call();
}

Status capture_check_device_wait(int device) {
    Status status = SUCCESS;
    for (Capture *capture = underway; capture; capture = capture->next)
        if (capture->streams[0]->device == device) status = invalidate(capture, CAPTURE_UNSUPPORTED);
    return status;
}

Status capture_check_point_wait(const CapturePoint *point) {
    if (!point->capture_id) return capture_check_unsafe_call();
    Capture *capture = find(point->capture_id);
    return capture ? invalidate(capture, CAPTURED_EVENT) : INVALID_VALUE;
}

/* The legacy stream waits for every blocking stream of its device. */
static Status check_legacy_use(int device) {
    for (Capture *capture = underway; capture; capture = capture->next)
        for (size_t seat = 0; seat < capture->stream_count; seat++)
            if (capture->streams[seat]->is_blocking && capture->streams[seat]->device == device)
                return invalidate(capture, CAPTURE_IMPLICIT);
    return SUCCESS;
}

Status stream_submit(Stream *handle) {
    Stream *stream = stream_of(handle);
    if (stream->is_legacy) return check_legacy_use(stream->device);
    if (!stream->capture) return SUCCESS;
    if (stream->capture->state == STATE_INVALIDATED) return CAPTURE_INVALIDATED;
    stream->progress.operations[stream->seat]++;
    stream->capture->graph->node_count++;
    return SUCCESS;
}

Status capture_mark(const Stream *stream, CapturePoint *point) {
    if (state_of(stream) == STATE_INVALIDATED) return CAPTURE_INVALIDATED;
    point->capture_id = stream->capture ? stream->capture->id : 0;
    point->progress = stream->progress;
    return SUCCESS;
}

Status capture_follow(Stream *stream, const CapturePoint *point) {
    if (state_of(stream) == STATE_INVALIDATED) return CAPTURE_INVALIDATED;
    Capture *capture = find(point->capture_id);
    if (!capture) return stream->capture ? invalidate(stream->capture, CAPTURE_ISOLATION) : SUCCESS;
    if (stream->is_legacy) return invalidate(capture, CAPTURE_IMPLICIT);
    if (!stream->capture && !admit(capture, stream)) return invalidate(capture, NOT_SUPPORTED);
    if (stream->capture != capture) return invalidate(stream->capture, invalidate(capture, CAPTURE_MERGE));
    for (size_t seat = 0; seat < capture->stream_count; seat++)
        if (stream->progress.operations[seat] < point->progress.operations[seat])
            stream->progress.operations[seat] = point->progress.operations[seat];
    return SUCCESS;
}

static Status begin(Stream *stream, Mode mode) {
    static uint64_t last_id;
    if (stream->is_legacy) return CAPTURE_UNSUPPORTED;
    if (stream->capture) return ILLEGAL_STATE;
    Capture *capture = malloc(sizeof *capture);
    Graph *graph = calloc(1, sizeof *graph);
    if (!capture || !graph) {
        free(capture);
        free(graph);
        return OUT_OF_MEMORY;
    }
    *capture = (Capture){++last_id, STATE_ACTIVE, mode, pthread_self(), graph, .next = underway};
    underway = capture;
    admit(capture, stream);
    return SUCCESS;
}

static Status judge(const Capture *capture) {
    if (capture->mode != MODE_RELAXED && !began_on_this_thread(capture)) return CAPTURE_WRONG_THREAD;
    if (capture->state == STATE_INVALIDATED) return CAPTURE_INVALIDATED;
    const Progress *joined = &capture->streams[0]->progress;
    for (size_t seat = 1; seat < capture->stream_count; seat++)
        if (joined->operations[seat] < capture->streams[seat]->progress.operations[seat]) return CAPTURE_UNJOINED;
    return SUCCESS;
}

static void dissolve(Capture *capture) {
    for (size_t seat = 0; seat < capture->stream_count; seat++) capture->streams[seat]->capture = NULL;
    Capture **link = &underway;
    while (*link != capture) link = &(*link)->next;
    *link = capture->next;
    free(capture);
}

static Status end(Stream *stream, Graph **graph) {
    Capture *capture = stream->capture;
    *graph = NULL;
    if (!capture) return ILLEGAL_STATE;
    if (stream != capture->streams[0]) return invalidate(capture, CAPTURE_UNMATCHED);
    Status status = judge(capture);
    if (status)
        free(capture->graph);
    else
        *graph = capture->graph;
    dissolve(capture);
    return status;
}

/* No dependencies are told, as nodes are only counted. */
static Status describe(const Stream *stream, State *state, uint64_t *id, Graph **graph, void **dependencies,
                       void **edges, size_t *count) {
    if (id) *id = stream->capture ? stream->capture->id : 0;
    if (graph) *graph = stream->capture ? stream->capture->graph : NULL;
    if (dependencies) *dependencies = NULL;
    if (edges) *edges = NULL;
    if (count) *count = 0;
    return STORE(state, state_of(stream));
}

static Status exchange_mode(Mode *mode) {
    Mode previous = thread_mode;
    thread_mode = *mode;
    return STORE(mode, previous);
}

EXPORT Status cudaStreamBeginCapture(Stream *stream, Mode mode) { return RUNTIME(begin(stream_of(stream), mode)); }
EXPORT Status cudaStreamEndCapture(Stream *stream, Graph **graph) { return RUNTIME(end(stream_of(stream), graph)); }
EXPORT Status cudaStreamIsCapturing(Stream *stream, State *state) {
    return RUNTIME(STORE(state, state_of(stream_of(stream))));
}
EXPORT Status cudaThreadExchangeStreamCaptureMode(Mode *mode) { return RUNTIME(exchange_mode(mode)); }

/* CUDA 12's form. CUDA 13 has the plain name, with edges. */
EXPORT Status cudaStreamGetCaptureInfo_v2(Stream *stream, State *state, uint64_t *id, Graph **graph,
                                          void **dependencies, size_t *count) {
    return RUNTIME(describe(stream_of(stream), state, id, graph, dependencies, NULL, count));
}

EXPORT Status cudaStreamGetCaptureInfo(Stream *stream, State *state, uint64_t *id, Graph **graph, void **dependencies,
                                       void **edges, size_t *count) {
    return RUNTIME(describe(stream_of(stream), state, id, graph, dependencies, edges, count));
}
