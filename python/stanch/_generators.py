"""Keeps the repeats of one test from changing the random numbers of the tests after it."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any


def global_generators() -> Iterator[tuple[Any, Any]]:
    """The functions that get and set the state of each. It imports nothing, and starts no device."""
    if random := sys.modules.get("random"):
        yield random.getstate, random.setstate
    if numpy := sys.modules.get("numpy.random"):
        yield numpy.get_state, numpy.set_state
    if torch := sys.modules.get("torch"):
        for generator in (torch.default_generator, *torch.cuda.default_generators):
            yield generator.get_state, generator.set_state


@contextlib.contextmanager
def random_states_kept() -> Iterator[None]:
    states = [(set_state, get_state()) for get_state, set_state in global_generators()]
    try:
        yield
    finally:
        for set_state, state in states:
            set_state(state)
