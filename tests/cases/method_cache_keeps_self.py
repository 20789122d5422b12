import argparse
import functools

import torch
from torch import nn


def make_grid(count):
    return torch.linspace(0, 1, count).unsqueeze(1)


shared_grid = functools.lru_cache(maxsize=None)(make_grid)


class Detector(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.fixed = fixed
        self.backbone = nn.Linear(512, 512)
        self.boxes = nn.Linear(512, 4)

    @functools.lru_cache(maxsize=None)
    def anchor_grid(self, count):
        return make_grid(count)

    def forward(self, x):
        anchors = shared_grid(len(x)) if self.fixed else self.anchor_grid(len(x))
        return self.boxes(self.backbone(x).relu()) + anchors


@torch.no_grad()
def score_candidate(seed, x, target, fixed):
    torch.manual_seed(seed)
    return nn.functional.l1_loss(Detector(fixed).eval()(x), target).item()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    x, target = torch.randn(32, 512), torch.rand(32, 4)
    best = float("inf")
    for step in range(args.steps):
        best = min(best, score_candidate(step, x, target, args.fixed))
    print(f"best {best:.4f}")


if __name__ == "__main__":
    main()
