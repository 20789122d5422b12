"""Cheap uses of the garbage collector, for between the runs of tests.

What waits in Python's free lists counts as allocated. Counts of small objects can be compared only when those lists are
empty, and only a full collection empties them. It is quick if whatever is old has been frozen.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

# These are bound now, since a test may mock them.
from gc import collect, disable, enable, freeze, get_freeze_count, isenabled, unfreeze
from os import listdir

from ._session import agent

__all__ = [
    "Garbage",
    "collect",
    "collect_before_test",
    "collect_young",
    "count_handles",
    "empty_free_lists",
    "frozen",
    "outlive",
]

# With more than this frozen, the tests have called gc.freeze() themselves, and that must not be undone.
FROZEN_BY_PYTHON = 4096
# Quick collections put off Python's own full ones. So a real one is due when tests have left this many bytes behind,
# which may since have become garbage.
MOST_OUTLIVING = 32 << 20

# As DEFAULT_MIN_RATE and SMALLEST_RATE in src/trend/thresholds.h.
LEAST_LITTER = 32 << 10
LEAST_RISE = 256
MOST_KEPT = 256 << 20
# So a full collection comes just before the first snapshot would.
CALLS_PER_FULL = 4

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


def count_handles() -> int:
    """Descriptors and threads. With no descriptor left to list them, the count is taken to have risen."""
    try:
        return len(listdir("/proc/self/fd")) + len(listdir("/proc/self/task"))
    except OSError:
        return 1 << 30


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


class Garbage:
    """Collects what each call of a check leaves, so that it costs no snapshot.

    Once that has been enough for a finding, it is left for a snapshot to see. Python's small objects do not count
    there, since the collector keeps up with those by itself.
    """

    def __init__(self, tolerance: float, may_be_finding: bool = True) -> None:
        self.tolerance = tolerance
        self.may_be_finding = may_be_finding
        self.is_finding = False
        self.was_enabled = False
        self.level = 0

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Inside it the collector does not run by itself, for as long as `limit` finds room for that."""
        self.was_enabled, self.level = isenabled(), sum(agent.seen_bytes())
        disable()
        try:
            yield
        finally:
            if self.was_enabled:
                enable()

    def limit(self) -> None:
        if self.was_enabled and sum(agent.seen_bytes()) - self.level > MOST_KEPT:
            enable()

    def collect_at_last(self) -> None:
        """What has only waited for a full collection is no lasting rise, unless the caller has those turned off."""
        if self.was_enabled or isenabled():
            collect()

    def collect_after(self, call: int) -> None:
        """The warm-up's calls are those up to 0."""
        if self.is_finding or not isenabled():
            return
        with_garbage, _ = agent.seen_bytes()
        handles = count_handles()
        collect_young()
        blocks, objects = agent.seen_bytes()
        freed = with_garbage - blocks
        is_due = call % CALLS_PER_FULL == CALLS_PER_FULL - 1
        # What a long call drops may be old by then.
        if call > 0 and is_due and blocks + objects - self.level > CALLS_PER_FULL * max(self.tolerance, LEAST_RISE):
            collect()
            freed += (blocks - agent.seen_bytes()[0]) // CALLS_PER_FULL
        if call <= 0 or is_due:
            self.level = sum(agent.seen_bytes())
        if self.may_be_finding and call >= 0:
            self.is_finding = freed >= max(self.tolerance, LEAST_LITTER) or count_handles() < handles
        # The next call would get these lines' lists from there, with this stack.
        empty_free_lists()
