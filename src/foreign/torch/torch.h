/* What is known of PyTorch's objects. Only the names of a few classes are compiled in; every offset, and which
 * pointers own, is measured in the running process from probe objects (python/stanch/_probe.py). The one exception is
 * the start of c10d's flight recorder, which is checked before it is believed.
 *
 * This folder is what is known of PyTorch on the CPU. Other folders include only this header, which does without
 * Python's. */
#ifndef STANCH_FOREIGN_TORCH_TORCH_H
#define STANCH_FOREIGN_TORCH_TORCH_H

#include "base/mappings.h"

/* PyTypeObject, whose header a program with no Python does without. */
struct _typeobject; /* NOLINT(bugprone-reserved-identifier) */

enum torch_family {
    FAMILY_NONE,
    FAMILY_TENSOR,
    FAMILY_STORAGE,
    FAMILY_AUTOGRAD_META,
    FAMILY_NODE,
    FAMILY_EDGE_LIST, /* the array behind a node's next_functions */
};

/* The Python types that wrap one C++ object each. */
enum wrapper_kind { WRAPPER_TENSOR, WRAPPER_STORAGE, WRAPPER_NATIVE_NODE, WRAPPER_PYTHON_NODE, WRAPPER_KINDS };

enum wrapper_ownership {
    OWNS_ONE_WAY,    /* the wrapper owns the C++ object, until a tag on the pointer back reverses that */
    OWNS_BOTH_WAYS,  /* and the C++ object owns the wrapper too, while it has other owners */
    OWNED_BY_NATIVE, /* the C++ object owns the wrapper, which has a weak pointer to it */
};

struct wrapper_layout {
    struct _typeobject *base; /* the first of its bases below `object` */
    size_t to_native;
    size_t to_wrapper; /* 0 where the C++ object does not point back */
    enum wrapper_ownership ownership;
};

enum { MOST_DTYPES = 16 };

/* Offsets are in bytes from the start of the C++ object. For a shared_ptr they are those of its first word. */
struct torch_layout {
    bool complete;
    bool nodes_are_shared; /* by shared_ptr, not by an intrusive count */
    size_t strong_count;
    size_t weak_count;
    struct {
        size_t storage, autograd_meta, sizes, rank, sizes_end, dtype;
    } tensor;
    struct {
        size_t data, owned_data;
    } storage;
    struct {
        size_t grad, grad_fn, accumulator, base;
    } meta;
    struct {
        size_t next_edges;
    } node;
    struct wrapper_layout wrappers[WRAPPER_KINDS];
    struct {
        uint16_t code;
        char name[16];
    } dtypes[MOST_DTYPES];
};

/* These take the address of an object that rtti_name has named. */
enum torch_family torch_family_of(const mappings *memory, uintptr_t object);
bool torch_is_intrusive(const mappings *memory, uintptr_t object);

uint32_t torch_strong_count(const struct torch_layout *layout, uintptr_t object);
uint32_t torch_weak_count(const struct torch_layout *layout, uintptr_t object);
struct _typeobject *torch_wrapper_base(struct _typeobject *type);
/* NULL if instances of the type wrap nothing. */
const struct wrapper_layout *torch_wrapper_of(const struct torch_layout *layout, struct _typeobject *type);
/* Whether the C++ object, which has `owners` strong references, owns its wrapper just now, and the reverse. */
bool torch_native_owns_wrapper(const struct wrapper_layout *wrapper, uintptr_t native, uint32_t owners);
bool torch_wrapper_owns_native(const struct wrapper_layout *wrapper, uintptr_t native);
/* Writes "(64, 3) float32", and returns the bytes that so many elements take, or 0 if that is not known. */
uint64_t torch_describe_tensor(const struct torch_layout *layout, uintptr_t tensor, char *out, size_t size);

struct torch_ring {
    uintptr_t entries; /* the start of their block; 0 if there is none */
    size_t limit;
    size_t items;
};

/* Whether a static of this mangled name points to one of c10d's flight recorders, and the ring of the one there. */
bool torch_is_flight_recorder(const char *symbol);
struct torch_ring torch_flight_recorder_ring(const mappings *memory, uintptr_t address);

/* The size of the live block that starts at `address`, or 0. */
typedef size_t block_size_function(uintptr_t address);

struct probe {
    const char *source; /* of a script in python/stanch */
    const mappings *memory;
    block_size_function *block_size;
};

/* Runs the probe script against the imported `torch` and measures its layout. Needs the GIL, and runs Python code.
 *
 * On failure `out->complete` is false and `problem` says why. Returns false only if an exception that belongs to
 * the job, such as KeyboardInterrupt, arrived meanwhile; it is then still set. */
bool torch_calibrate(const struct probe *probe, struct torch_layout *out, char *problem, size_t problem_size);

/* An operator's input, a call that gives away a tensor's address, or an input of a graph that Inductor compiled. */
enum torch_use { USE_PLAIN, USE_OF_ADDRESS, USE_IN_GRAPH };
/* It is called on the thread of the use, with or without the GIL. `data` is where the tensor's storage starts. */
typedef void torch_use_listener(uintptr_t data, enum torch_use use);

/* Needs the loader. */
void torch_uses_find_functions(void);
/* Then, once, and as torch_calibrate with python/stanch/_operators.py. `problem` becomes empty on success. */
bool torch_uses_calibrate(const struct probe *probe, const struct torch_layout *layout, torch_use_listener *listener,
                          char *problem, size_t problem_size);
/* After that success, with the GIL. */
void torch_uses_listen(bool on);

/* What a function of PyTorch's Python side does, by its file and its name. */
struct torch_function {
    bool makes_optimizer;
    bool steps_optimizer;
    bool in_autograd;
    bool calls_engine;
    bool calls_module;
    bool builds_module; /* it makes a parameter, or puts one module into another */
    bool runs_forward;
    bool may_start_device;
};

struct torch_function torch_function_of(const char *file, const char *function);

/* The class of every model, and the two dictionaries that its instances have. */
#define TORCH_MODULE_HOME "torch.nn.modules.module"
#define TORCH_MODULE_CLASS "Module"
#define TORCH_MODULE_CHILDREN "_modules"
#define TORCH_MODULE_PARAMETERS "_parameters"

/* The library whose only use of posix_memalign is for the data of tensors on the CPU. */
#define TORCH_CORE_LIBRARY "libc10.so"
/* c10::alloc_cpu and c10::free_cpu, which that library calls through its own table of imports. */
#define TORCH_ALLOCATE_CPU "_ZN3c109alloc_cpuEm"
#define TORCH_FREE_CPU "_ZN3c108free_cpuEPv"
#define TORCH_ERROR_CLASS "N3c105ErrorE"
/* Where this is defined, it takes a backtrace apart, and the method after it does not. */
#define TORCH_ERROR_WHAT "_ZNK3c105Error4whatEv"

#endif
