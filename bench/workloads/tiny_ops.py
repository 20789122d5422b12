"""Healthy, allocation-bound training loop: a small MLP on tiny tensors. Prints steady-state seconds per step."""

import argparse
import statistics
import time
from collections.abc import Callable

import torch


def build() -> Callable[[], None]:
    layers: list[torch.nn.Module] = []
    for _ in range(4):
        layers += [torch.nn.Linear(16, 16), torch.nn.ReLU()]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(16, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)

    def step() -> None:
        x = torch.randn(8, 16)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), x.sum(1, keepdim=True)).backward()
        optimizer.step()

    return step


def main(steps: int = 500, warmup: int = 50) -> None:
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
    parser.add_argument("--steps", type=int, default=500)
    main(parser.parse_args().steps)
