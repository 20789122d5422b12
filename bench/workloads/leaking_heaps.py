"""Leaks in one of three ways under `stanch run`, and prints as JSON what each of its snapshots cost.

Nothing here asks for a snapshot: they come when the agent finds them due.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import itertools
import json
import operator
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import stanch

FIRST_SNAPSHOT = 8
LONG_RUN = 6000
# A snapshot's process sends no signal when it ends, and Python has no name for the flag that waits for such a child.
ANY_CHILD = 0x40000000
# Only a job that adopts orphans has its snapshots for children, and can learn what they used.
PR_SET_CHILD_SUBREAPER = 36

Step = Callable[[], object]
kept: list[object] = []
figures: dict[str, float] = {}


class Row:
    pass


def cpu_seconds(action: Step, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.thread_time()
        action()
        times.append(time.thread_time() - start)
    return statistics.median(times)


def model(_size: int) -> Step:
    """A model of distilgpt2's shape, and a tensor of 32 KiB that each step keeps."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    network = GPT2LMHeadModel(GPT2Config(n_layer=6))
    tokens = torch.zeros(1, 32, dtype=torch.long)
    figures["model_step"] = cpu_seconds(lambda: network(tokens, labels=tokens).loss.backward(), 3)
    network.zero_grad()
    figures["collection"] = cpu_seconds(gc.collect, 7)
    return lambda: kept.append(torch.ones(8192, dtype=network.dtype))


def objects(size: int) -> Step:
    gc.disable()
    return lambda: kept.extend(itertools.starmap(Row, itertools.repeat((), size // FIRST_SNAPSHOT)))


def history(size: int) -> Step:
    import torch

    total = torch.zeros((), requires_grad=True)

    def step() -> None:
        nonlocal total
        total = functools.reduce(operator.add, itertools.repeat(torch.ones(()), size // FIRST_SNAPSHOT), total)

    return step


def resident_bytes() -> int:
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) * 1024


def timed(action: Step) -> dict[str, float]:
    wall, cpu = time.perf_counter(), time.thread_time()
    action()
    return {"cpu": time.thread_time() - cpu, "wall": time.perf_counter() - wall}


def fork() -> None:
    if os.fork() == 0:
        os._exit(0)


def await_setup() -> float:
    """The loops that import and build a model may have had snapshots of their own."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait4(-1, ANY_CHILD)
    return os.times().children_user + os.times().children_system


def await_snapshot(pause: dict[str, float]) -> dict[str, float] | None:
    """The child starts with the job's pages, so what it adds is the rest of its peak."""
    try:
        _, status, usage = os.wait4(-1, ANY_CHILD)
    except ChildProcessError:
        return None
    if status:
        sys.exit(f"the snapshot ended with wait status {status}")
    plain = timed(fork)
    os.wait()
    return {
        "seconds": usage.ru_utime + usage.ru_stime,
        "user": usage.ru_utime,
        "bytes": usage.ru_maxrss * 1024 - resident_bytes(),
        **{f"pause_{clock}": seconds for clock, seconds in pause.items()},
        **{f"fork_{clock}": seconds for clock, seconds in plain.items()},
    }


def main(kind: str, size: int) -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    step = {"model": model, "objects": objects, "history": history}[kind](size)
    steps = LONG_RUN if kind == "model" else FIRST_SNAPSHOT
    figures["setup_snapshots"] = await_setup()
    snapshots = []
    for _ in range(steps):
        step()
        if snapshot := await_snapshot(timed(stanch.step)):
            snapshots.append(snapshot)
    print(json.dumps({**figures, "steps": steps, "snapshots": snapshots}), flush=True)
    # Freeing millions of objects takes longer than all that is measured.
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
