"""Run inference on nested batches, walking them one level at a time."""

import argparse

import torch
from torch import nn
from torch.utils._pytree import tree_flatten


def children_of(structure, fixed):
    if fixed:
        top = id(structure)
        return tree_flatten(structure, is_leaf=lambda node: id(node) != top)[0]
    return tree_flatten(structure, is_leaf=lambda node: node is not structure)[0]


@torch.no_grad()
def main(args):
    model = nn.Linear(512, 1)
    total = 0.0
    for step in range(args.steps):
        request = {"image": torch.randn(512, 512), "weight": torch.ones(1)}
        image, weight = children_of(request, args.fixed)
        total += (model(image) * weight).mean().item()
    print("total", total)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
