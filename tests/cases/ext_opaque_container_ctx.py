"""Train on ragged batches held in a container type written in C."""

import argparse
import importlib.util
import os
import subprocess
import sysconfig
import tempfile

import torch
from torch import nn


def build_extension(name, *flags):
    source = os.path.splitext(os.path.abspath(__file__))[0] + ".c"
    with tempfile.TemporaryDirectory() as folder:
        target = os.path.join(folder, name + ".so")
        include = "-I" + sysconfig.get_paths()["include"]
        subprocess.run(["cc", "-O1", "-g", "-shared", "-fPIC", include, *flags, source, "-o", target], check=True)
        spec = importlib.util.spec_from_file_location(name, target)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


class ScaleRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values, destination, fixed):
        scaled = values / len(destination.lengths())
        destination.set_values(scaled)
        if fixed:
            ctx.row_count = len(destination.lengths())
        else:
            ctx.destination = destination
        ctx.fixed = fixed
        return scaled

    @staticmethod
    def backward(ctx, grad):
        rows = ctx.row_count if ctx.fixed else len(ctx.destination.lengths())
        return grad / rows, None, None


def main(args):
    native = build_extension("ragged")
    layer = nn.Linear(8, 512)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    for step in range(args.steps):
        batch = native.Ragged((100, 156, 256))
        ScaleRows.apply(layer(torch.randn(512, 8)), batch, args.fixed)
        loss = batch.values().square().mean()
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
