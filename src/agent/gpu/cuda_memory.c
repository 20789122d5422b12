#include "agent/alloc/tracking.h"

#include <sys/param.h>

#include "agent/core/forked_children.h"
#include "agent/core/got_hooks.h"
#include "agent/gpu/cuda_memory.h"
#include "agent/gpu/cuda_pools.h"
#include "agent/ledger/high_water.h"
#include "agent/ledger/pinned_pages.h"
#include "agent/ledger/reserves.h"
#include "agent/ledger/sites.h"
#include "agent/snapshot/urgent_snapshots.h"
#include "agent/stacks/autograd_threads.h"
#include "agent/stacks/backtraces.h"
#include "base/text.h"
#include "foreign/cuda/cuda.h"

static struct {
    void (*report_block)(void *, int64_t, size_t, size_t, struct torch_device);
    void (*report_failure)(int64_t, size_t, size_t, struct torch_device);
    int (*set_device)(int);
    int (*properties)(char *, int);
    int (*properties_v2)(char *, int);
    int (*malloc)(void **, size_t);
    int (*malloc_managed)(void **, size_t, unsigned);
    int (*malloc_async)(void **, size_t, void *);
    int (*malloc_host)(void **, size_t);
    int (*host_alloc)(void **, size_t, unsigned);
    int (*host_register)(void *, size_t, unsigned);
    int (*host_unregister)(void *);
    int (*free)(void *);
    int (*free_async)(void *, void *);
    int (*free_host)(void *);
    int (*entry_point)(const char *, void **, unsigned long long, void *);
    int (*entry_point_by_version)(const char *, void **, unsigned, unsigned long long, void *);
    void *(*dlsym)(void *, const char *);
    int (*map)(uintptr_t, size_t, size_t, unsigned long long, unsigned long long);
    int (*unmap)(uintptr_t, size_t);
    int (*malloc_pitch)(void **, size_t *, size_t, size_t);
    int (*malloc_from_pool)(void **, size_t, void *, void *);
    /* What nvcc calls when each thread has a default stream of its own. */
    int (*malloc_async_ptsz)(void **, size_t, void *);
    int (*free_async_ptsz)(void *, void *);
    int (*malloc_from_pool_ptsz)(void **, size_t, void *, void *);
} next;

static _Thread_local struct {
    int device;
    char *segment; /* the latest from cudaMalloc */
    size_t segment_size;
    bool has_mapped; /* a piece of an expandable segment, since its last block */
} this_cuda_thread __attribute__((tls_model("initial-exec")));

static bool caching;

/* What cudaMalloc returns is a block, until the caching allocator hands out a part of it. */
static void take_back_segment(const char *block, uint8_t space) {
    if ((size_t)(block - this_cuda_thread.segment) < this_cuda_thread.segment_size) {
        ledger_freed(this_cuda_thread.segment);
        cuda_pools_see_block(this_cuda_thread.segment, (int64_t)this_cuda_thread.segment_size, space, true);
    }
    this_cuda_thread.segment_size = 0;
}

/* Once the thread goes on to something else, it is known to be a block, and so to count in a peak. */
static void keep_segment_whole(void) {
    uint32_t site = this_cuda_thread.segment_size ? shadow_get((uintptr_t)this_cuda_thread.segment).site : SITE_NONE;
    if (site) high_water_consider(site);
}

/* The allocator gets a segment just before it hands out a block of it, on the same thread. */
static void see_reserved(uint8_t space, int64_t reserved) {
    struct reserve_counts *counts = &reserves_of_torch[space];
    int64_t before = RELAXED_GET(counts->reserved);
    bool was_seen = this_cuda_thread.segment_size || this_cuda_thread.has_mapped || !before;
    RELAXED_SET(counts->unseen,
                MIN(RELAXED_GET(counts->unseen) + (was_seen ? 0 : MAX(reserved - before, 0)), reserved));
    this_cuda_thread.has_mapped = false;
}

static void see_totals(uint8_t space, size_t allocated, size_t reserved) {
    RELAXED_SET(reserves_of_torch[space].allocated, (int64_t)allocated);
    RELAXED_SET(reserves_of_torch[space].reserved, (int64_t)reserved);
    RELAXED_SET(caching, true);
}

/* This runs under the allocator's mutex. A new block comes after the sample that it may cause, as on the host. */
static void hook_report_block(void *block, int64_t size, size_t allocated, size_t reserved,
                              struct torch_device device) {
    if (device.type == TORCH_DEVICE_CUDA && agent_enter_if_on()) {
        uint8_t space = space_of_cuda(device.index);
        if (size > 0) {
            autograd_threads_see_device();
            see_reserved(space, (int64_t)reserved);
            take_back_segment(block, space);
            ledger_enter(block, tracking_observe(block, (size_t)size, space));
            cuda_pools_see_block(block, size, space, false);
        } else {
            ledger_freed(block);
            cuda_pools_see_free(block, -size, false);
        }
        see_totals(space, allocated, reserved);
        agent_leave();
    }
    next.report_block(block, size, allocated, reserved, device);
}

/* Before it gives up, the allocator waits for every stream, unless it believes that a capture is under way. */
static void hook_report_failure(int64_t size, size_t allocated, size_t reserved, struct torch_device device) {
    if (device.type == TORCH_DEVICE_CUDA && agent_enter_if_on()) {
        uint8_t space = space_of_cuda(device.index);
        see_totals(space, allocated, reserved);
        if (!cuda_pools_are_open()) RELAXED_SET(reserves_of_torch[space].waiting, 0);
        autograd_threads_see_device();
        urgent_snapshots_allocation_failed((size_t)size, space);
        agent_leave();
    }
    next.report_failure(size, allocated, reserved, device);
}

static int hook_set_device(int device) {
    int result = next.set_device(device);
    if (result == CUDA_SUCCESS) this_cuda_thread.device = device;
    return result;
}

/* PyTorch asks about each device as it starts CUDA. Since CUDA 10, cudaDeviceProp begins with a name, a UUID, a LUID
 * and a mask, and then has totalGlobalMem. */
static int see_properties(int result, const char *properties, int device) {
    uint64_t capacity = 0;
    if (result != CUDA_SUCCESS) return result;
    memcpy(&capacity, properties + CUDA_TOTAL_MEMORY_OFFSET, sizeof(capacity));
    RELAXED_SET(reserves_of_torch[space_of_cuda(device)].capacity, capacity);
    return result;
}

static int hook_properties(char *properties, int device) {
    return see_properties(next.properties(properties, device), properties, device);
}

static int hook_properties_v2(char *properties, int device) {
    return see_properties(next.properties_v2(properties, device), properties, device);
}

static uint8_t current_space(void) { return space_of_cuda(this_cuda_thread.device); }

static int leave(int result, void *const *block, size_t size, uint8_t space) {
    if (result == CUDA_OUT_OF_MEMORY) urgent_snapshots_allocation_failed(size, space);
    if (result == CUDA_SUCCESS && size) ledger_enter(*block, tracking_observe(*block, size, space));
    agent_leave();
    return result;
}

/* It may be only a segment, so it counts no step. The caching allocator tries again after a failure. */
static int hook_malloc(void **block, size_t size) {
    if (!agent_enter_if_on()) return next.malloc(block, size);
    keep_segment_whole();
    autograd_threads_see_device();
    int result = next.malloc(block, size);
    if (result == CUDA_OUT_OF_MEMORY && !RELAXED_GET(caching))
        urgent_snapshots_allocation_failed(size, current_space());
    if (result == CUDA_SUCCESS && size) {
        uint32_t site = sites_in_space(stacks_current(SIZE_MAX), current_space());
        if (RELAXED_GET(backtraces_wanted[site])) backtraces_capture(*block, site, size);
        this_thread.may_be_segment = true;
        ledger_enter(*block, (struct live_block){size, site, recording_birth()});
        this_thread.may_be_segment = false;
        this_cuda_thread.segment = *block;
        this_cuda_thread.segment_size = size;
    }
    agent_leave();
    return result;
}

/* `size` is read after the call. */
#define ALLOCATION_HOOK(name, parameters, arguments, size, space) \
    static int hook_##name parameters { \
        if (!agent_enter_if_on()) return next.name arguments; \
        autograd_threads_see_device(); \
        int result = next.name arguments; \
        return leave(result, block, size, space); \
    }

/* clang-format off */
ALLOCATION_HOOK(malloc_managed, (void **block, size_t size, unsigned flags), (block, size, flags), size, current_space())
ALLOCATION_HOOK(malloc_async, (void **block, size_t size, void *stream), (block, size, stream), size, current_space())
ALLOCATION_HOOK(malloc_async_ptsz, (void **block, size_t size, void *stream), (block, size, stream), size,
                current_space())
ALLOCATION_HOOK(malloc_from_pool, (void **block, size_t size, void *pool, void *stream), (block, size, pool, stream),
                size, current_space())
ALLOCATION_HOOK(malloc_from_pool_ptsz, (void **block, size_t size, void *pool, void *stream),
                (block, size, pool, stream), size, current_space())
ALLOCATION_HOOK(malloc_pitch, (void **block, size_t *pitch, size_t width, size_t height), (block, pitch, width, height),
                (result ? width : *pitch) * height, current_space())
ALLOCATION_HOOK(malloc_host, (void **block, size_t size), (block, size), size, SPACE_PINNED)
ALLOCATION_HOOK(host_alloc, (void **block, size_t size, unsigned flags), (block, size, flags), size, SPACE_PINNED)
/* clang-format on */

static struct live_block before_free(void *block) {
    if (RELAXED_GET(agent.on)) keep_segment_whole();
    if (block == this_cuda_thread.segment) this_cuda_thread.segment_size = 0;
    return RELAXED_GET(agent.on) ? ledger_freed(block) : (struct live_block){0};
}

/* A free that fails leaves its block where it was. */
static int after_free(int result, const void *block, struct live_block entry) {
    if (result == CUDA_SUCCESS) return result;
    if (entry.site) ledger_enter(block, entry);
    char error[64];
    TEXT_SET(error, "CUDA error %d%s, from a free", result,
             result == CUDA_NOT_INITIALIZED ? " (initialization error)" : "");
    if (ledger_is_collecting()) forked_children_see_error(error);
    return result;
}

static int hook_free(void *block) {
    struct live_block entry = before_free(block);
    if (!entry.site) cuda_pools_see_free(block, 0, true);
    return after_free(next.free(block), block, entry);
}

static int hook_free_async(void *block, void *stream) {
    struct live_block entry = before_free(block);
    return after_free(next.free_async(block, stream), block, entry);
}

static int hook_free_async_ptsz(void *block, void *stream) {
    struct live_block entry = before_free(block);
    return after_free(next.free_async_ptsz(block, stream), block, entry);
}

static int hook_free_host(void *block) {
    struct live_block entry = before_free(block);
    return after_free(next.free_host(block), block, entry);
}

static int hook_host_register(void *start, size_t size, unsigned flags) {
    int result = next.host_register(start, size, flags);
    if (result == CUDA_SUCCESS) pinned_pages_add(start, size);
    return result;
}

static int hook_host_unregister(void *start) {
    int result = next.host_unregister(start);
    if (result == CUDA_SUCCESS) pinned_pages_remove(start);
    return result;
}

static int hook_map(uintptr_t address, size_t size, size_t offset, unsigned long long handle,
                    unsigned long long flags) {
    int result = next.map(address, size, offset, handle, flags);
    this_cuda_thread.has_mapped = true;
    if (result == CUDA_SUCCESS) cuda_pools_see_block((void *)address, (int64_t)size, current_space(), true);
    return result;
}

static int hook_unmap(uintptr_t address, size_t size) {
    cuda_pools_see_free((void *)address, (int64_t)size, true);
    return next.unmap(address, size);
}

/* The driver's functions are not imported, but asked for by name. */
static int swap_entry_point(int result, const char *name, void **function) {
    bool maps = result == CUDA_SUCCESS && text_equal(name, "cuMemMap");
    if (!maps && (result != CUDA_SUCCESS || !text_equal(name, "cuMemUnmap"))) return result;
    void **real = maps ? (void **)&next.map : (void **)&next.unmap;
    if (!*real) *real = *function;
    if (*real && *function == *real) *function = maps ? (void *)hook_map : (void *)hook_unmap;
    return result;
}

static int hook_entry_point(const char *name, void **function, unsigned long long flags, void *status) {
    return swap_entry_point(next.entry_point(name, function, flags, status), name, function);
}

static int hook_entry_point_by_version(const char *name, void **function, unsigned version, unsigned long long flags,
                                       void *status) {
    return swap_entry_point(next.entry_point_by_version(name, function, version, flags, status), name, function);
}

/* Up to 2.7 the allocator opens the driver itself. It always gives a handle, so it does not matter who the caller is.
 */
static void *hook_dlsym(void *library, const char *name) {
    void *function = next.dlsym(library, name);
    swap_entry_point(CUDA_SUCCESS, name, &function);
    return function;
}

#define ALLOCATOR "/" CUDA_ALLOCATOR_LIBRARY

bool cuda_memory_watch(void) {
    static const struct got_hook hooks[] = {
        GOT_HOOK(CUDA_REPORT_BLOCK, hook_report_block, next.report_block, ALLOCATOR),
        GOT_HOOK(CUDA_REPORT_BLOCK_SIGNED, hook_report_block, next.report_block, ALLOCATOR),
        GOT_HOOK(CUDA_REPORT_FAILURE, hook_report_failure, next.report_failure, ALLOCATOR),
        GOT_HOOK(CUDA_REPORT_FAILURE_SIGNED, hook_report_failure, next.report_failure, ALLOCATOR),
        GOT_HOOK("cudaGetDriverEntryPoint", hook_entry_point, next.entry_point, ALLOCATOR),
        GOT_HOOK("cudaGetDriverEntryPointByVersion", hook_entry_point_by_version, next.entry_point_by_version,
                 ALLOCATOR),
        GOT_HOOK("dlsym", hook_dlsym, next.dlsym, ALLOCATOR),
        GOT_HOOK("cudaSetDevice", hook_set_device, next.set_device, NULL),
        GOT_HOOK("cudaGetDeviceProperties", hook_properties, next.properties, NULL),
        GOT_HOOK("cudaGetDeviceProperties_v2", hook_properties_v2, next.properties_v2, NULL),
        GOT_HOOK("cudaMalloc", hook_malloc, next.malloc, NULL),
        GOT_HOOK("cudaMallocManaged", hook_malloc_managed, next.malloc_managed, NULL),
        GOT_HOOK("cudaMallocAsync", hook_malloc_async, next.malloc_async, NULL),
        GOT_HOOK("cudaMallocAsync_ptsz", hook_malloc_async_ptsz, next.malloc_async_ptsz, NULL),
        GOT_HOOK("cudaMallocFromPoolAsync", hook_malloc_from_pool, next.malloc_from_pool, NULL),
        GOT_HOOK("cudaMallocFromPoolAsync_ptsz", hook_malloc_from_pool_ptsz, next.malloc_from_pool_ptsz, NULL),
        GOT_HOOK("cudaMallocPitch", hook_malloc_pitch, next.malloc_pitch, NULL),
        GOT_HOOK("cudaFreeAsync_ptsz", hook_free_async_ptsz, next.free_async_ptsz, NULL),
        GOT_HOOK("cudaMallocHost", hook_malloc_host, next.malloc_host, NULL),
        GOT_HOOK("cudaHostAlloc", hook_host_alloc, next.host_alloc, NULL),
        GOT_HOOK("cudaHostRegister", hook_host_register, next.host_register, NULL),
        GOT_HOOK("cudaHostUnregister", hook_host_unregister, next.host_unregister, NULL),
        GOT_HOOK("cudaFree", hook_free, next.free, NULL),
        GOT_HOOK("cudaFreeAsync", hook_free_async, next.free_async, NULL),
        GOT_HOOK("cudaFreeHost", hook_free_host, next.free_host, NULL),
    };
    static struct got_hook_set set = {.hooks = hooks, .count = COUNT_OF(hooks)};
    got_hooks_patch(&set);
    return !set.met_rival;
}

bool cuda_memory_sees_blocks(void) { return next.report_block != NULL; }
