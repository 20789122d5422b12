"""Compute input saliency in bfloat16 for a stream of batches."""

import argparse

import torch
from torch import nn


def saliency(model, batch):
    batch.requires_grad_()
    score = model(batch).float().sum()
    return torch.autograd.grad(score, batch)[0].abs().mean().item()


def main(args):
    model = nn.Linear(1024, 2)
    total = 0.0
    with torch.autocast("cpu", dtype=torch.bfloat16, cache_enabled=not args.fixed):
        for step in range(args.steps):
            total += saliency(model, torch.randn(256, 1024))
    print("saliency", total / args.steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
