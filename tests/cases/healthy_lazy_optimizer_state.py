import argparse

import torch
from torch import nn


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    trunk = nn.Linear(32, 512)
    heads = nn.ModuleList(nn.Linear(512, 512) for _ in range(8))
    optimizer = torch.optim.AdamW([*trunk.parameters(), *heads.parameters()], lr=1e-3)
    for step in range(args.steps):
        logits = heads[step % len(heads)](trunk(torch.randn(32, 32)).relu())
        loss = nn.functional.cross_entropy(logits, torch.randint(512, (32,)))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    print(f"loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
