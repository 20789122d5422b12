"""Leaks in every way at once, each at a rate of its own."""

import ctypes
import gc

import torch

MIB = 1 << 18  # in float32 elements
libc = ctypes.CDLL(None)
kept = []
state = torch.zeros(1)


class Ring:
    def __init__(self):
        self.payload = torch.zeros(4 * MIB)
        self.itself = self


def grow():
    kept.append(torch.zeros(MIB))


def extend_history():
    global state
    state = state + (torch.zeros(2 * MIB, requires_grad=True)).sum()


def close_cycle_in_cpp():
    leaf = torch.zeros(3 * MIB // 2, requires_grad=True)
    leaf.grad = leaf.neg()


def lose_reference():
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(torch.zeros(5 * MIB)))


def lose_pointer():
    libc.malloc(6 << 20)


gc.collect()
gc.disable()
libc.malloc.restype = None
for _ in range(14):
    grow()
    extend_history()
    close_cycle_in_cpp()
    Ring()
    lose_reference()
    lose_pointer()
