"""Functional training with torch.func.grad and hand-written SGD."""

import argparse

import torch
from torch import nn
from torch.func import functional_call, grad_and_value


def main(args):
    model = nn.Sequential(nn.Linear(512, 4), nn.Tanh(), nn.Linear(4, 1))
    weights = dict(model.named_parameters())
    if args.fixed:
        weights = {name: value.detach() for name, value in weights.items()}

    def objective(weights, batch):
        return (functional_call(model, weights, (batch,)) - batch[:, :1]).square().mean()

    for step in range(args.steps):
        batch = torch.randn(512, 512)
        gradients, loss = grad_and_value(objective)(weights, batch)
        weights = {name: value - 0.05 * gradients[name] for name, value in weights.items()}
    print("loss", loss.item())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
