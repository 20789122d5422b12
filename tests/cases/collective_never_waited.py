"""Two ranks run a model and all-reduce a histogram of its outputs that is only read on logging steps."""

import argparse

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as collectives
from torch import nn


def main(args):
    dist.init_process_group("gloo")
    model = nn.Linear(16, 16)
    peak = 0.0
    for step in range(args.steps):
        with torch.no_grad():
            scores = model(torch.randn(64, 16))
        counts = torch.histc(scores, bins=262144, min=-4, max=4)
        merged = collectives.all_reduce(counts, "sum", dist.group.WORLD)
        if args.fixed:
            merged = merged.wait()
        if step % 100 == 0:
            peak = merged.max().item()
    dist.barrier()
    if dist.get_rank() == 0:
        print("peak", peak)
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
