"""Holds a known amount in each share, and then fails an allocation or waits to be asked."""

import contextlib
import sys

import torch

MIB = 1 << 18  # in float32 elements


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(32 * MIB))

    def forward(self, depth):
        hidden = self.weight[: 8 * MIB]
        for _ in range(depth):
            hidden = hidden.tanh()
        return hidden


def step(ending):
    hidden = model(depth=12)
    if ending == "wait":
        print("ready", flush=True)
        input()
    elif ending == "creep":
        pile = []
        while True:
            pile.append(torch.empty(MIB))
    else:
        hidden.repeat(4096)


model = Model()
optimizer = torch.optim.Adam(model.parameters())
model(depth=1).sum().backward()
optimizer.step()
dataset = {"images": [torch.ones(4 * MIB) for _ in range(20)]}
with contextlib.suppress(*[RuntimeError][: sys.argv[1] != "uncaught"]):
    step(sys.argv[1])
