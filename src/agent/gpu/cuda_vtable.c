/* For a moment the allocator gets a vtable of stubs, and PyTorch is asked to begin, end and release a pool with an id
 * that no pool has. The stub that gets this id notes its own number. Any other call goes on to the real method. */
#include "foreign/cpython/cpython.h"

#include "agent/gpu/cuda_vtable.h"

#include "agent/core/agent.h"
#include "agent/gpu/cuda_stubs.h"

extern char cuda_stubs[];
extern void **cuda_stubs_real_vtable;
extern uint32_t cuda_stubs_called;

static uint32_t slot_of(PyObject *bindings, const char *function) {
    cuda_stubs_called = 0;
    Py_XDECREF(PyObject_CallMethod(bindings, function, "i(KK)", 0, (unsigned long long)STUB_SENTINEL, 0ULL));
    PyErr_Clear();
    return RELAXED_GET(cuda_stubs_called);
}

bool cuda_vtable_find_slots(void *allocator, PyObject *bindings, struct pool_slots *out) {
    static void *vtable[2 + STUB_COUNT];
    void ***pointer = allocator;
    cuda_stubs_real_vtable = *pointer;
    /* The two words before a vtable are for RTTI. */
    memcpy((void *)vtable, (void *)(*pointer - 2), 2 * sizeof(*vtable));
    for (size_t i = 0; i < STUB_COUNT; i++) vtable[2 + i] = cuda_stubs + i * STUB_SIZE;
    __atomic_store_n(pointer, vtable + 2, __ATOMIC_RELEASE);
    out->begin = slot_of(bindings, "_cuda_beginAllocateToPool");
    out->end = slot_of(bindings, "_cuda_endAllocateToPool");
    if (!out->end) out->end = slot_of(bindings, "_cuda_endAllocateCurrentStreamToPool");
    out->release = slot_of(bindings, "_cuda_releasePool");
    __atomic_store_n(pointer, cuda_stubs_real_vtable, __ATOMIC_RELEASE);
    return out->begin && out->begin < out->end && out->end < out->release;
}
