"""The least that is still training, so that a million steps take minutes."""

from collections.abc import Callable

import torch


def build() -> Callable[[], None]:
    weight = torch.nn.Parameter(torch.zeros(16))
    optimizer = torch.optim.SGD([weight], lr=1e-3)

    def step() -> None:
        optimizer.zero_grad()
        (weight * torch.randn(16)).sum().backward()
        optimizer.step()

    return step
