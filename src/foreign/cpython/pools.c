/* pymalloc's arenas and pools. */
#include "foreign/cpython/internals.h"

#include <dlfcn.h>
#include <sys/param.h>

#include "base/text.h"

bool cpython_uses_pymalloc(void) {
    const char *(*allocator_name)(void) = NULL;
    *(void **)&allocator_name = dlsym(RTLD_DEFAULT, "_PyMem_GetCurrentAllocatorName");
    const char *name = allocator_name ? allocator_name() : NULL;
    return name && text_equal(name, "pymalloc");
}

/* A pool's header is four pointers, its arena's index, its size class and two offsets. Its blocks follow. */
enum { POOL_BYTES = PY_VERSION_HEX >= 0x030A0000 ? 16384 : 4096, POOL_HEADER_BYTES = 48 };

size_t cpython_pooled_size(const void *pointer) {
    const unsigned *numbers = (const unsigned *)((uintptr_t)pointer / POOL_BYTES * POOL_BYTES + 4 * sizeof(void *));
    return ((size_t)(numbers[1] & 31) + 1) * 16;
}

/* The second of the offsets is that of the last block that fits. */
size_t cpython_pool_at(uintptr_t page) {
    const unsigned *numbers = (const unsigned *)(page + 4 * sizeof(void *));
    bool is_pool = page % POOL_BYTES == 0 && numbers[1] < 32 && numbers[2] <= POOL_BYTES &&
                   numbers[3] == POOL_BYTES - cpython_pooled_size((void *)page);
    return is_pool ? POOL_BYTES : 0;
}

/* Its pools are begun in order, and each counts its blocks in its first field. */
int64_t cpython_arena_use(uintptr_t arena, size_t size) {
    int64_t bytes = 0;
    for (uintptr_t pool = (arena + POOL_BYTES - 1) / POOL_BYTES * POOL_BYTES;
         pool + POOL_BYTES <= arena + size && cpython_pool_at(pool); pool += POOL_BYTES)
        bytes += (int64_t)(*(const unsigned *)pool * cpython_pooled_size((void *)pool));
    return bytes;
}

/* Each length has a list of its own. In 3.9 they are private to their file. */
static int64_t count_spare_tuples(size_t length) {
#if PY_VERSION_HEX >= 0x030E0000
    return SHIFTED(&PyInterpreterState_Main()->object_state.freelists.tuples[length - 1], caches)->size;
#elif PY_VERSION_HEX >= 0x030D0000
    return PyInterpreterState_Main()->object_state.freelists.tuples.numfree[length - 1];
#elif PY_VERSION_HEX >= 0x030A0000
    return PyInterpreterState_Main()->tuple.numfree[length - (PY_VERSION_HEX >= 0x030B0000)];
#else
    (void)length;
    return 0;
#endif
}

int64_t cpython_spare_tuple_bytes(void) {
    enum { LONGEST_SPARE = 19 };
    size_t empty = cpython_preheader_size(&PyTuple_Type) + (size_t)PyTuple_Type.tp_basicsize;
    int64_t bytes = 0;
    for (size_t length = 1; length <= LONGEST_SPARE; length++) {
        size_t size = empty + length * sizeof(void *);
        bytes += count_spare_tuples(length) * (int64_t)roundup(size, 16);
    }
    return bytes;
}

bool cpython_starts_pooled_block(const void *pointer) {
    size_t offset = (uintptr_t)pointer % POOL_BYTES;
    return offset >= POOL_HEADER_BYTES && (offset - POOL_HEADER_BYTES) % cpython_pooled_size(pointer) == 0;
}
