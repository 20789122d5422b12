import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--steps", type=int, default=30)
args = parser.parse_args()
torch.manual_seed(0)

scorer = nn.Linear(64, 1024).eval()
best_scores = []
with torch.no_grad():
    for step in range(args.steps):
        passages = torch.randn(512, 64)
        best_scores.append(scorer(passages).max())
print(f"mean score {torch.stack(best_scores).mean().item():.3f}")
