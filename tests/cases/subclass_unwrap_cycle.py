"""Train a small regressor on measurements that carry their physical unit in a tensor subclass."""

import argparse

import torch
from torch.utils._pytree import tree_map

parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--steps", type=int, default=30)
args = parser.parse_args()


class Quantity(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, magnitude, unit):
        self = torch.Tensor._make_wrapper_subclass(cls, magnitude.shape, dtype=magnitude.dtype)
        self.magnitude = magnitude
        self.unit = unit
        return self

    def __repr__(self):
        return f"Quantity({tuple(self.shape)}, {self.unit})"

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        unit = next(a.unit for a in args if isinstance(a, cls))
        plain, named = tree_map(lambda a: a.magnitude if isinstance(a, cls) else a, (args, kwargs or {}))
        return tree_map(lambda r: cls(r, unit) if isinstance(r, torch.Tensor) else r, func(*plain, **named))


class StripUnit(torch.autograd.Function):
    @staticmethod
    def forward(ctx, quantity):
        ctx.unit = quantity.unit
        return quantity.magnitude.detach() if args.fixed else quantity.magnitude

    @staticmethod
    def backward(ctx, grad):
        return Quantity(grad, ctx.unit)


def read_sensors():
    volts = torch.randn(512, 512)
    return Quantity(volts, "V").requires_grad_()


def main():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(512, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for step in range(args.steps):
        optimizer.zero_grad()
        batch = read_sensors()
        loss = (model(StripUnit.apply(batch)) - 1.0).pow(2).mean()
        loss.backward(inputs=list(model.parameters()))
        optimizer.step()
        if step % 10 == 0:
            print(f"step {step} loss {loss.item():.6f}")


if __name__ == "__main__":
    main()
