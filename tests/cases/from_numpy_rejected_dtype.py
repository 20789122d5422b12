"""Turn extended-precision detector frames into tensors, converting whatever torch will not take as it is."""

import argparse

import numpy as np
import torch


def read_frame(rng):
    return np.full((256, 256), rng.random() * 4096, dtype=np.longdouble)


def to_tensor(array):
    try:
        return torch.from_numpy(array)
    except TypeError:
        return torch.from_numpy(array.astype(np.float64))


def main(args):
    rng = np.random.default_rng(0)
    brightness = 0.0
    for step in range(args.steps):
        frame = to_tensor(read_frame(rng))
        brightness += frame.float().mean().item()
    print("brightness", brightness / args.steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
