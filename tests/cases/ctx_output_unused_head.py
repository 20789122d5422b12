"""Train a two-headed model on its main head only; both heads end in an invertible activation."""

import argparse

import torch
from torch import nn


class InvertibleRamp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values, fixed):
        result = torch.maximum(values, values * 0.5)
        ctx.result = result.detach() if fixed else result
        return result

    @staticmethod
    def backward(ctx, grad):
        result = ctx.result
        del ctx.result
        return torch.where(result > 0, grad, grad * 0.5), None


class TwoHeads(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.fixed = fixed
        self.primary = nn.Linear(8, 4)
        self.auxiliary = nn.Linear(8, 512)

    def forward(self, batch):
        primary = InvertibleRamp.apply(self.primary(batch), self.fixed)
        auxiliary = InvertibleRamp.apply(self.auxiliary(batch), self.fixed)
        return primary.mean(1), auxiliary.mean(1)


def main(args):
    model = TwoHeads(args.fixed)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(args.steps):
        prediction, _ = model(torch.randn(512, 8))
        loss = prediction.square().mean()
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
