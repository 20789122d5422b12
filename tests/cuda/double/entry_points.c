/* Hands out the driver's functions by name. */
#include "double.h"

#include <dlfcn.h>

enum { QUERY_SUCCESS = 0 };

static Status unsupported(void) { return DRIVER(NOT_SUPPORTED); }

/* Every name resolves, since PyTorch asserts that for many which it seldom calls. The search is in this library
 * alone, as the real runtime never returns a function that another preloaded library defines. */
static Status resolve(const char *name, void **function, int *result) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library) return INITIALIZATION_ERROR;
    *function = dlsym(library, name);
    if (!*function) *function = (void *)unsupported;
    dlclose(library);
    return result ? STORE(result, QUERY_SUCCESS) : SUCCESS;
}

/* The loader has a lock of its own, under which constructors call CUDA. So ours is dropped first. */
static Status enter_and_resolve(const char *name, void **function, int *result) {
    Status status = DRIVER(SUCCESS);
    return error_remember(status ? status : resolve(name, function, result));
}

EXPORT Status cudaGetDriverEntryPoint(const char *name, void **function, uint64_t flags, int *result) {
    (void)flags;
    return enter_and_resolve(name, function, result);
}

EXPORT Status cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version, uint64_t flags,
                                               int *result) {
    (void)version, (void)flags;
    return enter_and_resolve(name, function, result);
}
