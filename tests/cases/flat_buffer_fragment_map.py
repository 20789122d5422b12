"""Build a model per trial and record on each parameter where its shard lies."""

import argparse

import torch
from torch import nn


class Fragment:
    def __init__(self, parameter, start, length):
        self.start = start
        self.shard = parameter.view(-1).narrow(0, start, length)


def run_trial(fixed):
    model = nn.Linear(512, 512, bias=False)
    weight = model.weight
    weight.fragment = Fragment(weight.detach() if fixed else weight, 0, weight.numel() // 2)
    with torch.no_grad():
        weight.fragment.shard.mul_(0.5)
        return model(torch.randn(8, 512)).square().mean().item()


def main(args):
    total = 0.0
    for step in range(args.steps):
        total += run_trial(args.fixed)
    print("mean loss", total / args.steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
