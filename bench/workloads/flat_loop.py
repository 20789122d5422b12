"""The training of `tiny_ops` as scripts have it, with every call in the body of its loop. A step is ten turns."""

from collections.abc import Callable

import torch


def build() -> Callable[[], None]:
    layers = [layer for _ in range(4) for layer in (torch.nn.Linear(16, 16), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(16, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    def step() -> None:
        for _ in range(10):
            x = torch.randn(8, 16)
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x), x.sum(1, keepdim=True)).backward()
            optimizer.step()

    return step
