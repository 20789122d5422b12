"""Sensitivity of a total to readings with gaps, using torch.masked."""

import argparse
import warnings

import torch
from torch.masked import masked_tensor

parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true", help="no effect; the environment decides")
parser.add_argument("--steps", type=int, default=30)
args = parser.parse_args()
warnings.simplefilter("ignore")


def main():
    torch.manual_seed(0)
    for step in range(args.steps):
        values = torch.randn(256, 512)
        present = torch.rand(256, 512) > 0.2
        readings = masked_tensor(values, present, requires_grad=True)
        total = readings.sum()
        total.backward()
        if step % 10 == 0:
            print(f"step {step} total {total.get_data().item():.4f}")


if __name__ == "__main__":
    main()
