"""Cheap uses of the garbage collector, for between the runs of tests.

What waits in Python's free lists counts as allocated. Counts of small objects can be compared only when those lists are
empty, and only a full collection empties them. It is quick if whatever is old has been frozen.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

# These are bound now, since a test may mock them.
from gc import collect, disable, enable, freeze, get_freeze_count, isenabled, unfreeze

__all__ = [
    "collect",
    "collect_before_test",
    "collect_young",
    "collections_paused",
    "empty_free_lists",
    "frozen",
    "isenabled",
    "outlive",
]

# With more than this frozen, the tests have called gc.freeze() themselves, and that must not be undone.
FROZEN_BY_PYTHON = 4096
# Quick collections put off Python's own full ones. So a real one is due when tests have left this many bytes behind,
# which may since have become garbage.
MOST_OUTLIVING = 32 << 20

outliving = MOST_OUTLIVING


@contextlib.contextmanager
def frozen() -> Iterator[None]:
    """Inside it, a full collection looks only at what has been made since."""
    is_ours = get_freeze_count() < FROZEN_BY_PYTHON
    if is_ours:
        freeze()
    try:
        yield
    finally:
        if is_ours:
            unfreeze()


def empty_free_lists() -> None:
    with frozen():
        collect()


def collect_young() -> None:
    collect(1)
    empty_free_lists()


@contextlib.contextmanager
def collections_paused() -> Iterator[None]:
    was_enabled = isenabled()
    disable()
    try:
        yield
    finally:
        if was_enabled:
            enable()


def outlive(size: int) -> None:
    global outliving
    outliving += size


def collect_before_test() -> None:
    global outliving
    if outliving < MOST_OUTLIVING:
        collect(1)
    else:
        collect()
        outliving = 0
