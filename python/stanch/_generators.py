"""Keeps the repeats of one test apart from the random numbers of the tests after it, and knows what a seed leaves."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from os import urandom
from typing import Any


def divert(stack: contextlib.ExitStack, state: Any, set_state: Any, seed: Any) -> None:
    stack.callback(set_state, state)
    seed(int.from_bytes(urandom(4), "little"))


@contextlib.contextmanager
def other_random_numbers() -> Iterator[None]:
    """Without a new seed, a later test would draw what a repeat drew, such as the name of a file that it made.

    It imports nothing, and starts no device. A module that is missing or a stand-in is passed over.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(Exception):
            random = sys.modules["random"]
            divert(stack, random.getstate(), random.setstate, random.seed)
        with contextlib.suppress(Exception):
            numpy = sys.modules["numpy.random"]
            divert(stack, numpy.get_state(legacy=False), numpy.set_state, numpy.seed)
        with contextlib.suppress(Exception):
            torch = sys.modules["torch"]
            for generator in (torch.default_generator, *torch.cuda.default_generators):
                divert(stack, generator.get_state(), generator.set_state, generator.manual_seed)
        yield


def seed_traces() -> list[list[str]]:
    """For each device that has not started, PyTorch keeps the stack of the latest call that seeded it, as text."""
    traces: list[list[str]] = []
    for device in ("cuda", "xpu", "mtia"):
        with contextlib.suppress(Exception):
            calls = vars(sys.modules[f"torch.{device}"])["_lazy_seed_tracker"].get_calls()
            traces += (call[1] for call in calls if call)
    return traces
