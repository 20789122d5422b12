"""Train a critic with a gradient penalty, with anomaly detection on to catch NaNs."""

import argparse
import ctypes
import warnings

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true", help="no effect; the environment decides")
parser.add_argument("--steps", type=int, default=30)
args = parser.parse_args()
warnings.simplefilter("ignore")


def slope_of(critic, points):
    features = critic(points)
    energy = features.exp().mean()
    (slope,) = torch.autograd.grad(energy, points, create_graph=True)
    return energy, slope


def main():
    torch.manual_seed(0)
    critic = torch.nn.Linear(8, 1024)
    optimizer = torch.optim.SGD(critic.parameters(), lr=0.5)
    with torch.autograd.detect_anomaly():
        for step in range(args.steps):
            points = torch.randn(256, 8, requires_grad=True)
            optimizer.zero_grad()
            energy, slope = slope_of(critic, points)
            (energy + slope.pow(2).sum()).backward()
            optimizer.step()

            probe = torch.randn(256, 8, requires_grad=True)
            steepness = slope_of(critic, probe)[1].norm().item()
            if step % 10 == 0:
                print(f"step {step} energy {energy.item():.6f} steepness {steepness:.6f}")


if __name__ == "__main__":
    main()
    if torch.__version__.startswith("1.7."):
        # This build can crash or hang in its C++ static destructors; skip them, after Python's own shutdown.
        libc = ctypes.CDLL(None)
        libc.on_exit(libc._exit, None)
