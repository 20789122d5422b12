"""Random structures of tensors, nodes, hooks and containers. A tensor is known by the size of its buffer."""

import random
import sys
import warnings

import torch
from torch.multiprocessing.reductions import StorageWeakRef

warnings.simplefilter("ignore")
rng = random.Random(int(sys.argv[1]))
buffers = {}


class Box:
    pass


class Remembering(torch.autograd.Function):
    @staticmethod
    def forward(ctx, source, structure):
        output = structure.fresh()
        way = rng.randrange(4)
        if way == 0:
            ctx.output = output
        elif way == 1:
            ctx.save_for_backward(source, output)
        elif way == 2:
            ctx.other = rng.choice(structure.things)
        return output


class Structure:
    def __init__(self):
        self.sizes = []
        self.things = []
        self.things.append(self.fresh().requires_grad_())

    def watch(self, tensor):
        storage = getattr(tensor, "untyped_storage", tensor.storage)()
        buffers[4 * tensor.numel()] = StorageWeakRef(storage)
        self.sizes.append(4 * tensor.numel())
        return tensor

    def next_length(self):
        return 10007 + 2 * len(buffers)

    def fresh(self):
        return self.watch(torch.zeros(self.next_length()))

    def tensor(self):
        return rng.choice([thing for thing in self.things if isinstance(thing, torch.Tensor)])

    def differentiable(self):
        return rng.choice([thing for thing in self.things if getattr(thing, "requires_grad", False)])

    def add_leaf(self):
        self.things.append(self.fresh().requires_grad_(rng.random() < 0.5))

    def add_result(self):
        source = self.tensor()
        summary = (source * source).sum() if rng.random() < 0.5 else source.sum()
        self.things.append(self.watch(summary.expand(self.next_length()).exp()))

    def add_view(self):
        self.things.append(self.tensor()[:5])

    def add_function(self):
        self.things.append(Remembering.apply(self.differentiable(), self))

    def add_hook(self):
        captured, tensor = rng.choice(self.things), self.differentiable()
        target = tensor.grad_fn if tensor.grad_fn is not None and rng.random() < 0.5 else tensor
        target.register_hook(lambda *_: captured)

    def add_container(self):
        first, second = rng.choice(self.things), rng.choice(self.things)
        self.things.append(rng.choice([[first, second], (first, second), {"key": first}, Box()]))

    def add_link(self):
        owner, target = rng.choice(self.things), rng.choice(self.things)
        if isinstance(owner, list):
            owner.append(target)
        elif isinstance(owner, dict):
            owner["link"] = target
        elif not isinstance(owner, tuple):
            setattr(owner, f"link{rng.randrange(3)}", target)

    def build(self):
        moves = [getattr(self, name) for name in dir(self) if name.startswith("add_")] + 2 * [self.add_link]
        for _ in range(rng.randrange(3, 14)):
            rng.choice(moves)()
        self.things = rng.sample(self.things, min(len(self.things), rng.choice([0, 0, 1, 2])))
        self.partly_kept = bool(self.things)
        return self
