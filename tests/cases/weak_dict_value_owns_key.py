import argparse
import weakref

import torch
from torch import nn

ADAPTED = weakref.WeakKeyDictionary()


class LowRankPatch:
    def __init__(self, model, fixed):
        self.base_model = weakref.proxy(model) if fixed else model
        self.down = torch.randn(640, 2) / 25
        self.up = torch.randn(2, 640) / 25

    def __call__(self, x):
        return self.base_model(x) + x @ self.down @ self.up


def with_adapter(model, fixed):
    if model not in ADAPTED:
        ADAPTED[model] = LowRankPatch(model, fixed)
    return ADAPTED[model]


@torch.no_grad()
def run_job(fixed):
    model = nn.Linear(640, 640).eval()
    latent = torch.randn(4, 640)
    for _ in range(4):
        latent = latent - 0.1 * with_adapter(model, fixed)(latent)
    return latent.std().item()


parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--steps", type=int, default=30)
args = parser.parse_args()
torch.manual_seed(0)

spread = 0.0
for step in range(args.steps):
    spread += run_job(args.fixed)
print(f"spread {spread / args.steps:.4f}")
