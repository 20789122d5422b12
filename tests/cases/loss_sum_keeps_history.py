import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--steps", type=int, default=30)
args = parser.parse_args()
torch.manual_seed(0)

blocks = [nn.Sequential(nn.Linear(32, 32), nn.LayerNorm(32), nn.GELU()) for _ in range(48)]
model = nn.Sequential(*blocks, nn.Linear(32, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

epoch_total = 0.0
for step in range(args.steps):
    x, y = torch.randn(16, 32), torch.randint(10, (16,))
    logits = model(x)
    loss = nn.functional.cross_entropy(logits, y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    epoch_total += loss.item() if args.fixed else loss

print(f"mean loss {epoch_total / args.steps:.3f}")
