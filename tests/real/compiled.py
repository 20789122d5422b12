"""compiled.py healthy|leak: torch.compile with its default backend. The leak sums the loss with its history."""

import sys

import torch
from digest import print_digest

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.GELU(), torch.nn.LayerNorm(256), torch.nn.Linear(256, 1))
optimizer = torch.optim.Adam(model.parameters())
compiled = torch.compile(model)
total = 0
for step in range(600):
    # The second size makes it compile again, in mid-run.
    loss = compiled(torch.randn(32 if step < 100 else 32 + step % 3, 64)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total += loss if sys.argv[1] == "leak" else loss.item()
print_digest(model.parameters())
