"""Fit parameters against an objective whose wrapper is written in C."""

import argparse
import importlib.util
import os
import subprocess
import sysconfig
import tempfile

import torch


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


def main(args):
    native = build_extension("objective", f"-DREVISION={2 if args.fixed else 1}")
    point = torch.nn.Parameter(torch.randn(512, 512))
    optimizer = torch.optim.SGD([point], lr=0.1)
    for step in range(args.steps):
        value, gradient = native.value_and_gradient(point.detach())
        point.grad = gradient
        optimizer.step()
    print("value", value)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
