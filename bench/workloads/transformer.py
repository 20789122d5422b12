"""A healthy training loop that is bound by arithmetic: two encoder layers."""

from collections.abc import Callable

import torch


def build() -> Callable[[], None]:
    layer = torch.nn.TransformerEncoderLayer(128, 4, dim_feedforward=512, batch_first=True)
    model = torch.nn.Sequential(
        torch.nn.Embedding(1000, 128), torch.nn.TransformerEncoder(layer, 2), torch.nn.Linear(128, 1000)
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

    def step() -> None:
        tokens = torch.randint(1000, (8, 64))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
        optimizer.step()

    return step
