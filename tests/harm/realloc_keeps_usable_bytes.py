"""Write up to malloc_usable_size(), as libsystemd does, then grow the block."""

import ctypes

libc = ctypes.CDLL(None)
libc.malloc.restype = libc.realloc.restype = ctypes.c_void_p
libc.malloc_usable_size.restype = ctypes.c_size_t
damaged = 0
for size in range(1, 2000, 7):
    block = ctypes.c_void_p(libc.malloc(size))
    usable = libc.malloc_usable_size(block)
    ctypes.memset(block, ord("A"), usable)
    block = ctypes.c_void_p(libc.realloc(block, 2 * usable))
    damaged += ctypes.string_at(block, usable) != b"A" * usable
    libc.free(block)
print(damaged, "blocks damaged")
