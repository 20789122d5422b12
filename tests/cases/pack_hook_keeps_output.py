"""Measure how many bytes a forward pass saves for backward."""

import argparse

import torch
from torch import nn


class SavedBytes:
    def __init__(self, fixed):
        self.fixed = fixed
        self.total = 0

    def pack(self, tensor):
        self.total += tensor.numel() * tensor.element_size()
        return ("dense", tensor.detach() if self.fixed else tensor)

    def unpack(self, packed):
        return packed[1]


def main(args):
    layer = nn.Linear(8, 512)
    meter = SavedBytes(args.fixed)
    for step in range(args.steps):
        with torch.autograd.graph.saved_tensors_hooks(meter.pack, meter.unpack):
            hidden = layer(torch.randn(512, 8))
            gates = torch.sigmoid(hidden)
    print("saved bytes per pass", meter.total // args.steps, "mean gate", gates.mean().item())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
