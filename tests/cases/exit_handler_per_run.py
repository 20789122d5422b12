import argparse
import atexit

import torch
from torch import nn


class Experiment:
    def __init__(self, lr, fixed):
        self.fixed = fixed
        self.lr = lr
        self.model = nn.Sequential(nn.Linear(768, 512), nn.ReLU(), nn.Linear(512, 1))
        self.closed = False
        atexit.register(self.close)

    def fit(self, x, y):
        optimizer = torch.optim.SGD(self.model.parameters(), lr=self.lr)
        for _ in range(3):
            loss = nn.functional.mse_loss(self.model(x), y)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    def close(self):
        self.closed = True
        if self.fixed:
            atexit.unregister(self.close)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    x, y = torch.randn(32, 768), torch.randn(32, 1)
    best = float("inf")
    for step in range(args.steps):
        run = Experiment(0.02 / (1 + step), args.fixed)
        best = min(best, run.fit(x, y))
        run.close()
    print(f"best {best:.4f}")


if __name__ == "__main__":
    main()
