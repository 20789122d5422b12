"""Profile a vmapped per-row reduction over a stream of batches."""

import argparse

import torch
from torch.profiler import ProfilerActivity, profile


def row_total(row):
    return row.sum()


def main(args):
    totals = torch.vmap(row_total)
    peak = 0.0
    with profile(activities=[ProfilerActivity.CPU], record_shapes=not args.fixed) as session:
        for step in range(args.steps):
            batch = torch.randn(512, 512)
            peak = max(peak, totals(batch).max().item())
    print("peak", peak, "operators", len(session.key_averages()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    torch.manual_seed(0)
    main(parser.parse_args())
