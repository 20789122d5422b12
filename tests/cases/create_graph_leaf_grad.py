"""Train a critic with a gradient penalty on its inputs."""

import argparse
import warnings

import torch
from torch import nn


def input_gradient(critic, points, fixed):
    score = critic(points * points).sum()
    if fixed:
        return torch.autograd.grad(score, points, create_graph=True)[0]
    score.backward(create_graph=True, inputs=[points])
    return points.grad


def main(args):
    warnings.simplefilter("ignore")
    critic = nn.Sequential(nn.Linear(512, 4), nn.Tanh(), nn.Linear(4, 1))
    optimizer = torch.optim.SGD(critic.parameters(), lr=0.01)
    for step in range(args.steps):
        points = torch.randn(256, 512, requires_grad=True)
        slope = input_gradient(critic, points, args.fixed)
        penalty = (slope.norm(dim=1) - 1).square().mean()
        optimizer.zero_grad()
        penalty.backward(inputs=list(critic.parameters()))
        optimizer.step()
    print("penalty", penalty.item())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
