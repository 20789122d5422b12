/* A stand-in for the CUDA runtime, so that real CUDA builds of PyTorch run without a GPU. It serves CUDA 12 and 13.
 *
 * Preload it. Its unversioned symbols win over those of libcudart and libcublas, and what it leaves out (registering
 * kernels, cuBLASLt's descriptors) still reaches them. Kernels do nothing, and all other work is done at once.
 *
 * An entry point may leave out the trailing parameters that it ignores, which the calling conventions allow.
 * Exported functions take the one lock through RUNTIME or DRIVER. All else here expects it held, unless it says so. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The values of cudaError_t. CUresult agrees on those that the driver's calls return. */
typedef enum {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INITIALIZATION_ERROR = 3,
    INVALID_DEVICE = 101,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_READY = 600,
    ALREADY_REGISTERED = 712,
    NOT_REGISTERED = 713,
    NOT_SUPPORTED = 801,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
    CAPTURE_MERGE = 902,
    CAPTURE_UNMATCHED = 903,
    CAPTURE_UNJOINED = 904,
    CAPTURE_ISOLATION = 905,
    CAPTURE_IMPLICIT = 906,
    CAPTURED_EVENT = 907,
    CAPTURE_WRONG_THREAD = 908,
} Status;

/* The status of `work`, which runs under the lock, or not at all in a child forked after CUDA started. */
#define DRIVER(work) (call_enter() ? call_leave(work) : INITIALIZATION_ERROR)
/* The same, and a failure becomes the thread's last error. */
#define RUNTIME(work) error_remember(DRIVER(work))
/* Work that only writes a result. */
#define STORE(pointer, value) (*(pointer) = (value), SUCCESS)

bool call_enter(void);
Status call_leave(Status status);
/* For the calls that neither start CUDA nor fail after a fork. Needs no lock. */
void call_count(void);
/* Needs no lock. */
Status error_remember(Status status);

enum { DEVICE_COUNT = 2, DRIVER_VERSION = 13000 };

bool device_exists(int device);
int device_current(void);
size_t device_capacity(void);
size_t device_available(int device);
/* Returns false, and takes nothing, if the device has not that much left. */
bool device_take(int device, size_t size);
void device_give_back(int device, size_t size);
