"""Two threads that each train a model of `tiny_ops`, through the same lines. A step is ten steps of each."""

import runpy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def repeat(train: Callable[[], None]) -> None:
    for _ in range(10):
        train()


def build() -> Callable[[], None]:
    tiny_ops = runpy.run_path(str(Path(__file__).with_name("tiny_ops.py")))
    trainers = [tiny_ops["build"]() for _ in range(2)]
    pool = ThreadPoolExecutor(2)

    def step() -> None:
        list(pool.map(repeat, trainers))

    return step
