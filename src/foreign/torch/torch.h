/* What is known of PyTorch's objects. Only the names of a few classes are compiled in; every offset, and which
 * pointers own, is measured in the running process from probe objects (python/stanch/_probe.py). */
#ifndef STANCH_FOREIGN_TORCH_TORCH_H
#define STANCH_FOREIGN_TORCH_TORCH_H

#include "foreign/cpython/cpython.h"
#include "base/mappings.h"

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
    PyTypeObject *base; /* the first of its bases below `object` */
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
PyTypeObject *torch_wrapper_base(PyTypeObject *type);
/* NULL if instances of the type wrap nothing. */
const struct wrapper_layout *torch_wrapper_of(const struct torch_layout *layout, PyTypeObject *type);
/* Whether the C++ object, which has `owners` strong references, owns its wrapper just now, and the reverse. */
bool torch_native_owns_wrapper(const struct wrapper_layout *wrapper, uintptr_t native, uint32_t owners);
bool torch_wrapper_owns_native(const struct wrapper_layout *wrapper, uintptr_t native);
/* Writes "(64, 3) float32", and returns the bytes that so many elements take, or 0 if that is not known. */
uint64_t torch_describe_tensor(const struct torch_layout *layout, uintptr_t tensor, char *out, size_t size);

#endif
