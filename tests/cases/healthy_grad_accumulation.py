import argparse

import torch
from torch import nn


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 1024))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    window = []
    for step in range(args.steps):
        logits = model(torch.randn(128, 256))
        loss = nn.functional.cross_entropy(logits, torch.randint(1024, (128,)))
        (loss / 5).backward()
        window.append(logits.detach())
        if step % 5 == 4:
            optimizer.step()
            optimizer.zero_grad(set_to_none=True)
            print(f"step {step} logit spread {torch.cat(window).std().item():.3f}")
            window.clear()


if __name__ == "__main__":
    main()
