"""Score batches with a model whose activation overwrites half of the channels in place."""

import argparse

import torch
from torch import nn


class ClampPositive(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values):
        ctx.mark_dirty(values)
        ctx.save_for_backward(values.clamp_(min=0))
        return values

    @staticmethod
    def backward(ctx, grad):
        return grad * (ctx.saved_tensors[0] > 0)


def score(layer, batch):
    hidden = torch.mm(batch, layer.weight.t())
    ClampPositive.apply(hidden[:, :256])
    return hidden.mean().item()


def main(args):
    layer = nn.Linear(8, 512, bias=False)
    total = 0.0
    for step in range(args.steps):
        total += score(layer, torch.randn(512, 8))
    print("mean score", total / args.steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
