import argparse

import torch
from torch import nn


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    net = nn.Sequential(nn.Linear(128, 512), nn.GELU(), nn.Linear(512, 10))
    model = torch.compile(net, backend="aot_eager")
    optimizer = torch.optim.AdamW(net.parameters(), lr=1e-3)
    for step in range(args.steps):
        size = 100 if step % 5 == 4 else 256
        loss = nn.functional.cross_entropy(model(torch.randn(size, 128)), torch.randint(10, (size,)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
