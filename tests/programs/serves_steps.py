"""Trains until its standard input closes. For each line that it reads, it prints its steps and its private memory."""

import hashlib
import select
import sys

import torch

if "listens" in sys.argv:
    import stanch

    stanch.listen()


def digest_of_training():
    """The same every time, unless something disturbs it."""
    torch.manual_seed(0)
    model = torch.nn.Linear(64, 64)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(16, 64)).square().mean().backward()
        optimizer.step()
        if "leaks" in sys.argv:
            kept.append(torch.empty(1 << 14))
    return hashlib.sha256(model.weight.detach().numpy()).hexdigest()


kept = []
digests = {digest_of_training()}
rounds = 0
while True:
    digests.add(digest_of_training())
    rounds += 1
    if select.select([sys.stdin], [], [], 0.002)[0]:
        if not sys.stdin.readline():
            break
        with open("/proc/self/status") as status:
            print(rounds, next(line.split()[1] for line in status if line.startswith("RssAnon")), flush=True)
print(*digests)
