"""Fit one small model per fold with an optimizer that updates during the backward pass."""

import argparse

import torch
from torch import nn


class EagerSGD:
    def __init__(self, parameters, rate):
        self.rate = rate
        self.accumulators = []
        self.handles = []
        for parameter in parameters:
            node = parameter.view_as(parameter).grad_fn.next_functions[0][0]
            self.handles.append(node.register_hook(self.make_update(parameter)))
            self.accumulators.append(node)

    def make_update(self, parameter):
        def update(*unused):
            parameter.data.add_(parameter.grad, alpha=-self.rate)
            parameter.grad = None

        return update

    def close(self):
        for handle in self.handles:
            handle.remove()


def fit_fold(fixed):
    model = nn.Linear(512, 512)
    optimizer = EagerSGD(model.parameters(), 0.1)
    loss = model(torch.randn(8, 512)).square().mean()
    loss.backward()
    if fixed:
        optimizer.close()
    return loss.item()


def main(args):
    total = 0.0
    for step in range(args.steps):
        total += fit_fold(args.fixed)
    print("mean loss", total / args.steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
