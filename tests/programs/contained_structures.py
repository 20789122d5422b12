"""Builds random structures step after step, keeps parts of some, and prints all that can be seen of those at the end.

Other threads train meanwhile, with hooks of their own. The output must be the same with containment as without. The
bytes that are still allocated go to standard error.
"""

import gc
import sys
import threading

import torch
from structure import Box, Structure, buffers

import stanch


def train(stop, failures):
    weight = torch.ones(256, requires_grad=True)
    accumulator = weight.view(-1).grad_fn.next_functions[0][0]
    accumulator.register_prehook(lambda grads: (grads[0] * 2,))
    while not stop.is_set():
        weight.grad = None
        hidden = weight * 3
        hidden.register_hook(lambda grad, hidden=hidden: grad + 1)
        hidden.sum().backward()
        if weight.grad.sum().item() != 256 * 12:
            failures.append(weight.grad)


def describe(thing, seen):
    if id(thing) in seen:
        return "again"
    seen[id(thing)] = thing
    if isinstance(thing, torch.Tensor):
        hooks = list((thing._backward_hooks or {}).values())
        parts = [thing.__dict__, thing.grad_fn, thing._base, hooks]
        return [thing.numel(), thing.detach().sum().item(), thing.requires_grad, describe(parts, seen)]
    if hasattr(thing, "next_functions"):
        try:
            saved = [getattr(thing, name) for name in dir(thing) if name.startswith(("_saved_", "saved_tensors"))]
        except RuntimeError as error:
            saved = str(error)
        handle = thing.register_hook(print)
        hooks = list(handle.hooks_dict_ref().values())[:-1]
        handle.remove()
        parts = [getattr(thing, "__dict__", None), getattr(thing, "variable", None), thing.next_functions, saved, hooks]
        return [thing.name(), describe(parts, seen)]
    if isinstance(thing, dict):
        return {key: describe(value, seen) for key, value in thing.items()}
    if isinstance(thing, (list, tuple)):
        return [describe(item, seen) for item in thing]
    if getattr(thing, "__closure__", None):
        return describe([cell.cell_contents for cell in thing.__closure__], seen)
    return describe(thing.__dict__, seen) if isinstance(thing, Box) else repr(thing)


def gradient_of(tensor):
    """Leaves `.grad` alone, and runs the hooks."""
    try:
        return torch.autograd.grad(tensor.sum(), tensor, retain_graph=True)[0].sum().item()
    except (RuntimeError, TypeError, AttributeError) as error:
        return type(error).__name__


gc.disable()
stop, failures, kept = threading.Event(), [], []
threads = [threading.Thread(target=train, args=(stop, failures)) for _ in range(2)]
for thread in threads:
    thread.start()
for _ in range(60):
    kept += [Structure().build().things for _ in range(12)]
    ballast = torch.zeros(2 << 20, requires_grad=True)
    ballast.grad = ballast.neg()
    stanch.step()
stop.set()
for thread in threads:
    thread.join()

gc.collect()
print(sum(size for size, buffer in buffers.items() if not buffer.expired()), file=sys.stderr)
assert not failures
for things in kept:
    print(describe(things, {}), [gradient_of(thing) for thing in things if getattr(thing, "requires_grad", False)])
