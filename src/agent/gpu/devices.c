#include "foreign/cpython/cpython.h"

#include "agent/gpu/cuda_pools.h"

#include <dlfcn.h>

#include "agent/alloc/cxx_exceptions.h"
#include "agent/gpu/cuda_memory.h"
#include "agent/gpu/devices.h"
#include "agent/gpu/warp.h"
#include "agent/ledger/reserves.h"
#include "base/elf.h"
#include "base/text.h"
#include "foreign/cuda/cuda.h"
#include "foreign/cxx/cxx.h"
#include "record/facts.h"

/* With no `sign`, to import the module is to use it: its calls need not pass through any Python frame. */
static const struct unseen {
    const char *name;
    const char *module;
    const char *sign; /* a global that is None or False until the device is started */
} unseen[] = {
    {"XPU", "torch.xpu", "_initialized"},
    {"MTIA", "torch.mtia", "_initialized"},
    {"MPS", "torch.mps", "_default_mps_generator"},
    {"CuPy", "cupy", NULL},
    {"PyCUDA", "pycuda.driver", NULL},
    {"RMM", "rmm", NULL},
    {"XLA", "torch_xla", NULL},
    {"Ascend NPU", "torch_npu", NULL},
};

static bool is_set(const PyObject *value) { return value && value != Py_None && value != Py_False; }

static void **torch_allocator(void) {
    static void ***variable;
    void *library = variable ? NULL : dlopen(CUDA_ALLOCATOR_LIBRARY ".so", RTLD_LAZY | RTLD_NOLOAD);
    if (library) variable = dlsym(library, CUDA_ALLOCATOR_VARIABLE);
    return variable ? *variable : NULL;
}

static const char *class_of(void **allocator) { return rtti_type_name(NULL, word_at((uintptr_t)*allocator - WORD)); }

/* The allocator may be replaced until CUDA starts, and no capture can come before that. */
static void watch_pools(void) {
    static bool tried;
    void **allocator = tried ? NULL : torch_allocator();
    if (!allocator) return;
    tried = true;
    struct pool_slots slots;
    if (cuda_vtable_find_slots((void *)allocator, cpython_global("torch", "_C"), &slots))
        cuda_pools_watch_allocator(*allocator, slots);
}

/* Why PyTorch's own CUDA memory cannot be counted, or NULL. */
static const char *unseen_in_torch(void) {
    if (is_set(cpython_global("torch.version", "hip"))) return "ROCm";
    void **allocator = torch_allocator();
    if (allocator && strstr(class_of(allocator), "Pluggable")) return "a pluggable CUDA allocator";
    return cuda_memory_sees_blocks() ? NULL : "cuda";
}

static void note_unseen(const char *in_torch, const char *in_warp, const char *in_extension) {
    char names[256] = "";
    const char *others[] = {in_torch, in_warp, in_extension};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (others[i]) TEXT_APPEND(names, "%s%s", names[0] ? " and " : "", others[i]);
    }
    for (const struct unseen *device = unseen; device < unseen + COUNT_OF(unseen); device++) {
        if (is_set(cpython_global(device->module, device->sign ? device->sign : "__name__")))
            TEXT_APPEND(names, "%s%s", names[0] ? " and " : "", device->name);
    }
    if (names[0]) recording_set_fact(FACT_UNSEEN_DEVICE, names);
}

void devices_look(void) {
    static bool has_cuda;
    has_cuda = has_cuda || elf_is_loaded(CUDA_RUNTIME_LIBRARY) || elf_is_loaded(CUDA_ALLOCATOR_LIBRARY);
    bool has_rival = false;
    if (has_cuda) {
        has_rival = !cuda_memory_watch();
        cuda_pools_watch_streams();
        cxx_exceptions_watch();
    }
    bool started = is_set(cpython_global("torch.cuda", "_initialized"));
    if (started) watch_pools();
    note_unseen(started ? unseen_in_torch() : NULL, warp_look() ? NULL : "Warp's devices",
                has_rival ? "a second CUDA runtime" : NULL);
}

static int64_t counter_of(PyObject *counters, const char *name) {
    const char *const keys[] = {name, "all", "current"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        counters = counters && PyDict_Check(counters) ? PyDict_GetItemString(counters, keys[i]) : NULL;
    return counters && PyLong_Check(counters) ? PyLong_AsLongLong(counters) : 0;
}

static void add_rows(void *unused) {
    (void)unused;
    reserves_add_rows();
    recording_flush();
}

/* Only the caching allocator has reserves here. The other backend would ask CUDA. */
void devices_read_reserves(void) {
    PyObject *bindings = cpython_global("torch", "_C");
    bool collects = cpython_allow_collections(false);
    for (int space = SPACE_FIRST_CUDA; bindings && space < SPACE_COUNT; space++) {
        if (!RELAXED_GET(reserves_of_torch[space].reserved)) continue;
        PyObject *counters = PyObject_CallMethod(bindings, "_cuda_memoryStats", "i", space - SPACE_FIRST_CUDA);
        RELAXED_SET(reserves_of_torch[space].waiting,
                    counter_of(counters, "active_bytes") - counter_of(counters, "allocated_bytes"));
        Py_XDECREF(counters);
        PyErr_Clear();
    }
    cpython_allow_collections(collects);
    agent_locked(add_rows, NULL);
}
