"""Train a classifier, then evaluate it."""

import argparse

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--steps", type=int, default=30)
args = parser.parse_args()


def evaluate(model):
    scores = []
    for _ in range(args.steps):
        logits = model(torch.randn(256, 32))
        scores.append(logits.max(dim=1).values.mean())
    return sum(score.item() for score in scores) / len(scores)


torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(32, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(40):
    loss = torch.nn.functional.cross_entropy(model(torch.randn(256, 32)), torch.randint(4, (256,)))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
with torch.set_grad_enabled(not args.fixed):
    print("confidence", evaluate(model))
