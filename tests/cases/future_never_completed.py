"""Serve requests, each with a cancellation future that is rarely used."""

import argparse

import torch
from torch import nn


class Request:
    def __init__(self):
        self.pixels = torch.randn(512, 512)
        self.aborted = False
        self.cancellation = torch.futures.Future()
        self.cancellation.add_done_callback(self.on_cancel)

    def on_cancel(self, future):
        self.aborted = future.value()


def main(args):
    model = nn.Linear(512, 1)
    total = 0.0
    for step in range(args.steps):
        request = Request()
        with torch.inference_mode():
            total += model(request.pixels).mean().item()
        if args.fixed:
            request.cancellation.set_result(False)
    print("total", total)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
