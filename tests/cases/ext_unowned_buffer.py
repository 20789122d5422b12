"""Classify waveforms that a C extension synthesises."""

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
    native = build_extension("synth", f"-DREVISION={2 if args.fixed else 1}")
    model = torch.nn.Linear(512, 4)
    votes = torch.zeros(4)
    for step in range(args.steps):
        raw = native.sawtooth(512 * 512, 50 + step)
        wave = torch.frombuffer(raw, dtype=torch.float32).view(512, 512)
        with torch.no_grad():
            votes += model(wave).softmax(1).mean(0)
    print("votes", votes.tolist())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
