"""Leaks in every way that needs no PyTorch, each at a rate of its own."""

import collections
import ctypes
import gc

MIB = 1 << 20
libc = ctypes.CDLL(None)
libc.malloc.restype = None
kept = []
recent = collections.deque(maxlen=1000)


class Ring:
    def __init__(self):
        self.payload = bytearray(4 * MIB)
        self.itself = self


gc.collect()
gc.disable()
for step in range(14):
    kept.append(bytearray(MIB))
    recent.append(bytearray(MIB // 4 + step))
    Ring()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(bytearray(2 * MIB)))
    libc.malloc(3 * MIB)
