"""Train an equilibrium layer whose backward pass is solved inside a tensor hook."""

import argparse

import torch
from torch import nn


class Equilibrium(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.fixed = fixed
        self.mix = nn.Parameter(torch.full((512,), 0.3))

    def cell(self, state, drive):
        return torch.tanh(state * self.mix + drive)

    def forward(self, drive):
        state = torch.zeros_like(drive)
        with torch.no_grad():
            for _ in range(4):
                state = self.cell(state, drive)
        settled = self.cell(state, drive)
        level = settled.detach() if self.fixed else settled

        def solve_adjoint(grad):
            slope = (1 - level.detach() ** 2) * self.mix.detach()
            return grad / (1 - slope)

        settled.grad_fn.register_prehook(lambda grads: (solve_adjoint(grads[0]),))
        return settled


def main(args):
    layer = Equilibrium(args.fixed)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    for step in range(args.steps):
        loss = layer(torch.randn(512, 512)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print("loss", loss.item())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
