"""Healthy, compute-bound training loop: a small nn.TransformerEncoder. Prints steady-state seconds per step."""

import argparse
import statistics
import time
from collections.abc import Callable

import torch


def build() -> Callable[[], None]:
    layer = torch.nn.TransformerEncoderLayer(128, 4, dim_feedforward=512, batch_first=True)
    model = torch.nn.Sequential(
        torch.nn.Embedding(1000, 128), torch.nn.TransformerEncoder(layer, 2), torch.nn.Linear(128, 1000)
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

    def step() -> None:
        tokens = torch.randint(1000, (8, 64))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
        optimizer.step()

    return step


def main(steps: int = 20, warmup: int = 3) -> None:
    torch.manual_seed(0)
    step = build()
    for _ in range(warmup):
        step()
    block, cpu, wall = max(1, steps // 10), [], []
    for _ in range(max(1, steps // block)):
        c, w = time.process_time(), time.perf_counter()
        for _ in range(block):
            step()
        cpu.append((time.process_time() - c) / block)
        wall.append((time.perf_counter() - w) / block)
    print(f"cpu_s_per_step {statistics.median(cpu):.6f} wall_s_per_step {statistics.median(wall):.6f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=20)
    main(parser.parse_args().steps)
