import argparse
import collections
import random

import torch
from torch import nn


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    rng = random.Random(0)
    replay = collections.deque(maxlen=256)
    critic = nn.Sequential(nn.Linear(4096, 32), nn.ReLU(), nn.Linear(32, 4))
    optimizer = torch.optim.Adam(critic.parameters(), lr=1e-4)
    for step in range(args.steps):
        for _ in range(32):
            replay.append((torch.rand(4096), rng.random(), torch.rand(4096)))
        before, rewards, after = zip(*rng.sample(list(replay), 16))
        with torch.no_grad():
            target = torch.tensor(rewards) + 0.9 * critic(torch.stack(after)).amax(dim=1)
        loss = nn.functional.smooth_l1_loss(critic(torch.stack(before))[:, 0], target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
