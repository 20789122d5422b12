"""Cheap uses of the garbage collector, for between the runs of tests.

What waits in Python's free lists counts as allocated. Counts of small objects can be compared only when those lists are
empty, and only a full collection empties them. It is quick if whatever is old has been frozen.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator
from time import perf_counter

# With more than this frozen, the tests have called gc.freeze() themselves, and that must not be undone.
FROZEN_BY_PYTHON = 4096
# Quick collections put off Python's own full ones, so real ones are given this share of the time.
SHARE_OF_FULL_COLLECTIONS = 0.03

next_full_collection = 0.0


@contextlib.contextmanager
def frozen() -> Iterator[None]:
    """Inside it, a full collection looks only at what has been made since."""
    is_ours = gc.get_freeze_count() < FROZEN_BY_PYTHON
    if is_ours:
        gc.freeze()
    try:
        yield
    finally:
        if is_ours:
            gc.unfreeze()


def collect_young() -> None:
    """Also empties the free lists."""
    gc.collect(1)
    with frozen():
        gc.collect()


def collect_before_test() -> None:
    global next_full_collection
    started = perf_counter()
    if started < next_full_collection:
        collect_young()
        return
    gc.collect()
    next_full_collection = started + (perf_counter() - started) / SHARE_OF_FULL_COLLECTIONS
