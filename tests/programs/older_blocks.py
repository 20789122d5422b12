"""Before Stanch starts, a list gets native blocks from each sort of glibc's heaps. Prints its MiB, by top()."""

import ctypes
import threading

MIB = 1 << 20
libc = ctypes.CDLL(None)
libc.malloc.restype = libc.memalign.restype = ctypes.c_void_p


def add_small_blocks(mebibytes):
    blocks.extend(libc.malloc(MIB // 16) for _ in range(16 * mebibytes))


blocks = []
add_small_blocks(8)
thread = threading.Thread(target=add_small_blocks, args=[16])
thread.start()
thread.join()
blocks += libc.malloc(64 * MIB), libc.memalign(256, 128 * MIB)

import stanch  # noqa: E402

answer = stanch.top(1)
print(round(answer.holders[0].bytes / MIB), "missing" in str(answer))
