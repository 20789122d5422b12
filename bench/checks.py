"""What a clean stanch.check costs, beside its target of 1.5 times its calls and 20 ms."""

from __future__ import annotations

import copy
import json
import statistics
import time
from typing import Callable

import torch
from torch.testing._internal.two_tensor import TwoTensor

import stanch

CALLS = 13
ROUNDS = 9


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def measure(name: str, function: Callable[[], object]) -> None:
    def calls() -> None:
        for _ in range(CALLS):
            function()

    rounds = [(milliseconds(calls), milliseconds(lambda: stanch.assert_no_leak(function))) for _ in range(ROUNDS)]
    bare, checked = map(statistics.median, zip(*rounds))
    print(f"{name:40} calls {bare:6.0f}  check {checked:6.0f}  target {1.5 * bare + 20:6.0f}", flush=True)


def measure_beside_large_heaps() -> None:
    tensors = [torch.ones(1 << 20) for _ in range(1024)]
    measure("empty, with 4 GiB of tensors", list)
    del tensors
    blocks = [bytes(2000) + b"1" for _ in range(500_000)]
    del blocks[::2]
    measure("empty, with 250,000 free blocks", list)


def main() -> None:
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 4))
    optimizer = torch.optim.Adam(model.parameters())
    layer = torch.nn.TransformerEncoderLayer(64, 4, 128)
    batch, tokens = torch.randn(32, 64), torch.randn(16, 4, 64)
    records = [{"id": number, "name": f"n{number}", "v": [number, number / 2]} for number in range(3000)]

    def train(steps: int) -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()

    measure("empty", list)
    measure("a step of an MLP", lambda: train(1))
    measure("30 such steps", lambda: train(30))
    measure("an encoder layer", lambda: layer(tokens).sum().backward())
    measure("the same on a wrapper subclass", lambda: layer(TwoTensor(tokens, tokens.clone())).sum().backward())
    measure("a layer made anew", lambda: copy.deepcopy(torch.nn.TransformerEncoderLayer(64, 4, 128))(tokens))
    measure("dictionaries to JSON and back", lambda: json.loads(json.dumps(records)))
    measure("deepcopy of dictionaries", lambda: copy.deepcopy(records))
    measure("empty, after those", list)
    measure_beside_large_heaps()


if __name__ == "__main__":
    main()
