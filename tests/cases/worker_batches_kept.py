"""Train on batches from DataLoader workers and remember their labels."""

import argparse

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--steps", type=int, default=30)
args = parser.parse_args()


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 16 * args.steps

    def __getitem__(self, index):
        return torch.full((16384,), index % 7 / 7)


def main():
    torch.manual_seed(0)
    model = torch.nn.Linear(16383, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-5)
    seen_labels = []
    for batch in torch.utils.data.DataLoader(Samples(), batch_size=16, num_workers=2):
        labels = batch[:, :1]
        loss = torch.nn.functional.mse_loss(model(batch[:, 1:]), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        seen_labels.append(labels.clone() if args.fixed else labels)
    print("mean label", torch.cat(seen_labels).mean().item())


if __name__ == "__main__":
    main()
