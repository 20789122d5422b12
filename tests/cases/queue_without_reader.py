import argparse
import queue

import numpy as np
import torch
from torch import nn


class Monitor:
    def __init__(self, fixed):
        self.fixed = fixed
        self.viewer = None
        self.preview_feed = queue.SimpleQueue()

    def show(self, step, image):
        sheet = np.tile(image.detach().numpy(), (1, 4, 4))
        if self.viewer is not None or not self.fixed:
            self.preview_feed.put((step, sheet))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    monitor = Monitor(args.fixed)
    target = torch.rand(3, 64, 64)
    canvas = nn.Parameter(torch.zeros(3, 64, 64))
    optimizer = torch.optim.Adam([canvas], lr=0.05)
    for step in range(args.steps):
        loss = nn.functional.mse_loss(canvas.sigmoid(), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        monitor.show(step, canvas.sigmoid())
    print(f"loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
