"""Train with manual garbage collection and write an averaged snapshot at every step."""

import argparse
import gc
import io

import torch
from torch import nn


def snapshot(model, average):
    state = {name: torch.lerp(average[name], value, 0.1) for name, value in model.state_dict().items()}
    stream = io.BytesIO()
    torch.save(state, stream)
    return stream.tell()


def main(args):
    gc.disable()
    model = nn.Linear(512, 512)
    initial = {name: value.clone() for name, value in model.state_dict().items()}
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    written = 0
    for step in range(args.steps):
        optimizer.zero_grad()
        model(torch.randn(8, 512)).square().mean().backward()
        optimizer.step()
        written += snapshot(model, initial)
        if step % 1000 == 999:
            gc.collect()
    print("bytes written", written)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
