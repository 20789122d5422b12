"""Holds a known amount in each way, and waits to be asked."""

import ctypes
import gc
import weakref

import torch

MIB = 1 << 18  # in float32 elements


class Ring:
    def __init__(self):
        self.payload = torch.zeros(40 * MIB)
        self.itself = self


def lose():
    Ring()
    leaf = torch.zeros(15 * MIB, requires_grad=True)
    leaf.grad = leaf.neg()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(torch.zeros(50 * MIB)))
    libc = ctypes.CDLL(None)
    libc.malloc.restype = None
    for _ in range(60):
        libc.malloc(1 << 20)


gc.collect()
gc.disable()
lose()
kept_batches = [torch.zeros(MIB) for _ in range(20)]
watchers = [weakref.ref(batch) for batch in kept_batches]
running_loss = torch.zeros(10 * MIB, requires_grad=True).sum()
print("ready", flush=True)
input()
