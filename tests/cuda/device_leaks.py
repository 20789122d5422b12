"""One leak of each kind on the device, each a different size, or with --fixed the same work with none."""

import ctypes
import gc
import sys

import torch

FIXED = "--fixed" in sys.argv
MIB = 1 << 20


def on_device(mebibytes, **options):
    return torch.zeros(mebibytes * MIB // 4, device="cuda", **options)


class Holder:
    pass


kept = []
weight = on_device(2, requires_grad=True)
state = on_device(2)
gc.disable()
for _ in range(24):
    kept.append(on_device(1))
    state = (state * weight).tanh()

    leaf = on_device(3, requires_grad=True)
    leaf.square().sum().backward(create_graph=not FIXED)

    holder = Holder()
    holder.buffer = on_device(5)
    holder.me = None if FIXED else holder

    lost = on_device(7)
    raw = torch.cuda.caching_allocator_alloc(9 * MIB)
    if FIXED:
        kept.clear()
        state = state.detach()
        torch.cuda.caching_allocator_delete(raw)
    else:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(lost))
