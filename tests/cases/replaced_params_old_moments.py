import argparse

import torch
from torch import nn


def resample(optimizer, fixed):
    group = optimizer.param_groups[0]
    old = group["params"][0]
    with torch.no_grad():
        order = old.norm(dim=1).argsort()
        order[-64:] = order[:64].clone()
        new = nn.Parameter(old[order])
    group["params"][0] = new
    if fixed:
        optimizer.state.pop(old, None)
    return new


parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--steps", type=int, default=30)
args = parser.parse_args()
torch.manual_seed(0)

points = nn.Parameter(torch.randn(8192, 12))
optimizer = torch.optim.Adam([points], lr=0.01)
for step in range(args.steps):
    loss = (points.norm(dim=1) - 1).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    points = resample(optimizer, args.fixed)
print(f"loss {loss.item():.4f}")
