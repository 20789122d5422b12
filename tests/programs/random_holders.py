"""Keeps each step's tensor in several containers, each at a random place and behind a random structure.

It prints the names of those that must let go. The others keep only the latest few.
"""

import collections
import random
import sys

import torch

rng = random.Random(int(sys.argv[1]))
weight = torch.ones(1, requires_grad=True)


class Box:
    def __init__(self, content=None):
        self.content = content


def hooked(thing):
    tensor = torch.zeros(1, requires_grad=True)
    tensor.register_hook(lambda _: thing)
    return tensor


TENSOR_WRAPPERS = [lambda t: t, torch.Tensor.detach, lambda t: t.view(2, -1), lambda t: (t * weight).sum()]
WRAPPERS = [lambda x: (x, 0), lambda x: [x], lambda x: {"value": x}, Box, lambda x: lambda: x, hooked]


class Shelf:
    """Puts things into a container that it knows only by a function, so that it is no holder itself."""

    def __init__(self, name, find, period):
        self.name, self.find, self.period = name, find, period
        self.wrappers = [rng.choice(TENSOR_WRAPPERS), *rng.choices(WRAPPERS, k=rng.randrange(3))]

    def put(self, step, thing):
        if step % self.period:
            return
        for wrap in self.wrappers:
            thing = wrap(thing)
        container = self.find()
        if isinstance(container, dict):
            container[step] = thing
        else:
            container.append(thing)


def make_shelf(name, container, period=1):
    depth = rng.randrange(3)
    owner = this_module
    for level in range(depth):
        setattr(owner, f"{name}_{'ab'[level]}", Box())
        owner = getattr(owner, f"{name}_{'ab'[level]}")
    setattr(owner, name, container)

    def find():
        owner = this_module
        for level in range(depth):
            owner = getattr(owner, f"{name}_{'ab'[level]}")
        return getattr(owner, name)

    return Shelf(name, find, period)


this_module = sys.modules[__name__]
names = rng.sample(["archive", "backlog", "cache", "journal", "ledger"], rng.randint(1, 4))
kinds = [list, dict, collections.deque, collections.OrderedDict]
shelves = [make_shelf(name, rng.choice(kinds)(), rng.choice([1, 1, 2]) if name != names[0] else 1) for name in names]
shelves.append(make_shelf("latest", collections.deque(maxlen=2)))
for step in range(40):
    features = torch.zeros(1 << 17)
    for shelf in shelves:
        shelf.put(step, features)
print(*sorted(names))
