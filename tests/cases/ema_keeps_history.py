import argparse

import torch
from torch import nn


class RunningScale(nn.Module):
    def __init__(self, width, fixed):
        super().__init__()
        self.fixed = fixed
        self.register_buffer("running_var", torch.ones(width))

    def forward(self, x):
        if self.training:
            sample = x.detach() if self.fixed else x
            self.running_var = 0.9 * self.running_var + 0.1 * sample.var(dim=0)
        return x * torch.rsqrt(self.running_var.detach() + 1e-5)


class Regressor(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.project = nn.Linear(32, 1024)
        self.scale = RunningScale(1024, fixed)
        self.head = nn.Linear(1024, 1)

    def forward(self, x):
        hidden = self.project(x)
        return self.head(self.scale(hidden).relu())


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    model = Regressor(args.fixed)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for step in range(args.steps):
        x = torch.randn(256, 32)
        loss = nn.functional.mse_loss(model(x), x.sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
