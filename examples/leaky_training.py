"""A training loop with a leak that Python's own tools cannot explain. `make demo` runs it under Stanch."""

import torch


class Scale(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(512))

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        features = batch * self.gain
        features.register_hook(lambda grad: grad.clamp(max=features.abs().max().item()))
        return features


def main() -> None:
    model = Scale()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(30):
        optimizer.zero_grad()
        model(torch.randn(512, 512)).square().mean().backward()
        optimizer.step()


if __name__ == "__main__":
    main()
