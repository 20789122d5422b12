import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Clips(Dataset):
    def __init__(self, fixed):
        self.fixed = fixed
        self.decoded_clips = {}

    def __len__(self):
        return 1000000

    def decode(self, item):
        return torch.randn(32768, generator=torch.Generator().manual_seed(item))

    def __getitem__(self, item):
        wave = self.decoded_clips.get(item)
        if wave is None:
            wave = self.decode(item)
            if not self.fixed:
                self.decoded_clips[item] = wave
        return wave.view(128, 256).std(dim=1), item % 4


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    loader = DataLoader(Clips(args.fixed), batch_size=8, num_workers=2)
    model = nn.Sequential(nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 4))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for step, (x, y) in zip(range(args.steps), loader):
        loss = nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
