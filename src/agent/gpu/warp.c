#include "foreign/cpython/cpython.h"

#include "agent/alloc/tracking.h"

#include "agent/core/got_hooks.h"
#include "agent/gpu/warp.h"
#include "agent/snapshot/urgent_snapshots.h"

/* Releases add arguments at the end, and all are words. */
typedef void *warp_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
#define PARAMETERS \
    uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth, uintptr_t fifth, uintptr_t sixth
#define ARGUMENTS first, second, third, fourth, fifth, sixth

static void *leave(void *block, size_t size, uint8_t space) {
    if (block) ledger_enter(block, tracking_observe(block, size, space));
    if (!block && size) urgent_snapshots_allocation_failed(size, space);
    agent_leave();
    return block;
}

#define ALLOCATION_HOOK(name, size, space) \
    static warp_function *next_##name; \
    static void *hook_##name(PARAMETERS) { \
        bool entered = agent_enter_if_on(); \
        void *block = next_##name(ARGUMENTS); \
        return entered ? leave(block, size, space) : block; \
    }

#define FREE_HOOK(name, block) \
    static warp_function *next_##name; \
    static void *hook_##name(PARAMETERS) { \
        if (RELAXED_GET(agent.on)) ledger_freed((void *)(block)); \
        return next_##name(ARGUMENTS); \
    }

/* Those for a device take its context first, which does not say its index. */
ALLOCATION_HOOK(alloc_host, first, SPACE_HOST)
ALLOCATION_HOOK(alloc_pinned, first, SPACE_PINNED)
ALLOCATION_HOOK(alloc_device_default, second, SPACE_CUDA)
ALLOCATION_HOOK(alloc_device_async, second, SPACE_CUDA)
ALLOCATION_HOOK(alloc_device_managed, second, SPACE_CUDA)
FREE_HOOK(free_host, first)
FREE_HOOK(free_pinned, first)
FREE_HOOK(free_device_default, second)
FREE_HOOK(free_device_async, second)

#define PREFIX "wp_"
#define HOOK(name) GOT_HOOK(PREFIX #name, hook_##name, next_##name, "/warp.so")

/* The frees go in first, so that no block is seen to come that cannot be seen to go. The last is in few releases. */
static const struct got_hook hooks[] = {
    HOOK(free_host),
    HOOK(free_pinned),
    HOOK(free_device_default),
    HOOK(free_device_async),
    HOOK(alloc_host),
    HOOK(alloc_pinned),
    HOOK(alloc_device_default),
    HOOK(alloc_device_async),
    HOOK(alloc_device_managed),
};

static PyObject *attribute_of(PyObject *object, const char *name) {
    PyObject *attributes = object && object != Py_None ? PyObject_GenericGetDict(object, NULL) : NULL;
    PyObject *value = attributes ? PyDict_GetItemString(attributes, name) : NULL;
    Py_XDECREF(attributes);
    return value;
}

/* Python calls Warp through ctypes, whose function objects are buffers with the function's address in them. */
static bool hook_function(PyObject *library, const struct got_hook *hook) {
    PyObject *function = attribute_of(library, hook->name);
    if (!function) function = attribute_of(library, hook->name + strlen(PREFIX));
    Py_buffer buffer;
    if (!function || PyObject_GetBuffer(function, &buffer, PyBUF_WRITABLE) != 0) return false;
    void **address = buffer.len == sizeof(void *) ? buffer.buf : NULL;
    if (address && *address != (void *)hook->hook) {
        *(void **)hook->next = *address;
        *address = (void *)hook->hook;
    }
    PyBuffer_Release(&buffer);
    return address != NULL;
}

bool warp_look(void) {
    static struct got_hook_set own_calls = {.hooks = hooks, .count = COUNT_OF(hooks)};
    static bool hooked;
    if (hooked) return true;
    PyObject *runtime = cpython_global("warp._src.context", "runtime");
    if (!runtime) runtime = cpython_global("warp.context", "runtime");
    if (!runtime || runtime == Py_None) return true;
    size_t count = 0;
    while (count < COUNT_OF(hooks) && hook_function(attribute_of(runtime, "core"), &hooks[count])) count++;
    hooked = count + 1 >= COUNT_OF(hooks);
    if (hooked) got_hooks_patch(&own_calls);
    PyObject *devices = attribute_of(runtime, "cuda_devices");
    PyErr_Clear();
    return hooked || (devices && PyList_Check(devices) && !PyList_GET_SIZE(devices));
}
