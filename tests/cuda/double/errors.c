/* Each thread's last error, and the runtime's words for errors. */
#include "double.h"

typedef struct {
    Status status;
    const char *name, *text;
} Wording;

static const Wording wordings[] = {
    {SUCCESS, "cudaSuccess", "no error"},
    {INVALID_VALUE, "cudaErrorInvalidValue", "invalid argument"},
    {OUT_OF_MEMORY, "cudaErrorMemoryAllocation", "out of memory"},
    {INITIALIZATION_ERROR, "cudaErrorInitializationError", "initialization error"},
    {INVALID_DEVICE, "cudaErrorInvalidDevice", "invalid device ordinal"},
    {INVALID_HANDLE, "cudaErrorInvalidResourceHandle", "invalid resource handle"},
    {ILLEGAL_STATE, "cudaErrorIllegalState", "the operation cannot be performed in the present state"},
    {NOT_READY, "cudaErrorNotReady", "device not ready"},
    {ALREADY_REGISTERED, "cudaErrorHostMemoryAlreadyRegistered",
     "part or all of the requested memory range is already mapped"},
    {NOT_REGISTERED, "cudaErrorHostMemoryNotRegistered", "pointer does not correspond to a registered memory region"},
    {NOT_SUPPORTED, "cudaErrorNotSupported", "operation not supported"},
    {CAPTURE_UNSUPPORTED, "cudaErrorStreamCaptureUnsupported", "operation not permitted when stream is capturing"},
    {CAPTURE_INVALIDATED, "cudaErrorStreamCaptureInvalidated",
     "operation failed due to a previous error during capture"},
    {CAPTURE_MERGE, "cudaErrorStreamCaptureMerge", "operation would result in a merge of separate capture sequences"},
    {CAPTURE_UNMATCHED, "cudaErrorStreamCaptureUnmatched", "capture was not ended in the same stream as it began"},
    {CAPTURE_UNJOINED, "cudaErrorStreamCaptureUnjoined", "capturing stream has unjoined work"},
    {CAPTURE_ISOLATION, "cudaErrorStreamCaptureIsolation", "dependency created on uncaptured work in another stream"},
    {CAPTURE_IMPLICIT, "cudaErrorStreamCaptureImplicit",
     "operation would make the legacy stream depend on a capturing blocking stream"},
    {CAPTURED_EVENT, "cudaErrorCapturedEvent",
     "operation not permitted on an event last recorded in a capturing stream"},
    {CAPTURE_WRONG_THREAD, "cudaErrorStreamCaptureWrongThread",
     "attempt to terminate a thread-local capture sequence from another thread"},
};

static _Thread_local Status last_error;

static const Wording *look_up(Status status) {
    static const Wording unknown = {.name = "unrecognized error code", .text = "unrecognized error code"};
    call_count();
    for (size_t i = 0; i < COUNT(wordings); i++)
        if (wordings[i].status == status) return &wordings[i];
    return &unknown;
}

Status error_remember(Status status) {
    if (status != SUCCESS && status != NOT_READY) last_error = status;
    return status;
}

EXPORT Status cudaPeekAtLastError(void) {
    call_count();
    return last_error;
}

EXPORT Status cudaGetLastError(void) {
    Status status = last_error;
    call_count();
    last_error = SUCCESS;
    return status;
}

EXPORT const char *cudaGetErrorName(Status status) { return look_up(status)->name; }
EXPORT const char *cudaGetErrorString(Status status) { return look_up(status)->text; }
EXPORT Status cuGetErrorString(Status status, const char **text) { return STORE(text, look_up(status)->text); }
