"""Checks a test: runs it once, and repeats it only for as long as each run leaves memory behind."""

from __future__ import annotations

import contextlib
import functools
import sys
import unittest
import warnings
from collections.abc import Sequence
from time import CLOCK_MONOTONIC, clock_gettime
from typing import Any, Callable, NamedTuple

from ._api import FEWEST_REPEATS, Repeats, checked_suppressions
from ._collector import collect, collect_before_test, collect_young, count_handles, empty_free_lists, frozen, outlive
from ._generators import other_random_numbers, seed_traces
from ._known_cycles import KnownCycles
from ._results import Finding, Report
from ._session import COUNT, Session, agent, stay_on
from ._test_runner import count_callbacks

# A run that leaves no tensor, and less than this of anything else, is not repeated.
FEWEST_BYTES = 4096
FEWEST_SMALL_OBJECTS = 128
SMALL_OBJECT_SIZE = 64
# What growth is given to level off in. The runs are enough to fill an lru_cache of the default size.
MOST_FILLING_RUNS = 160
MOST_FILLING_SECONDS = 5
MOST_FILLING_BYTES = 256 << 20
SCARCE = {"descriptors_per_step", "processes_per_step", "threads_per_step"}


class Level(NamedTuple):
    blocks: int = 0
    tensors: int = 0
    small_objects: int = 0
    handles: int = 0

    def minus(self, other: Level) -> Level:
        return Level(*(mine - theirs for mine, theirs in zip(self, other)))

    def gain(self) -> int:
        return max(self.blocks, 0) + SMALL_OBJECT_SIZE * max(self.small_objects, 0)

    def exceeds(self, tolerance: float) -> bool:
        notable = self.tensors > 0 or self.blocks >= FEWEST_BYTES or self.small_objects >= FEWEST_SMALL_OBJECTS
        return self.handles > 0 or (notable and self.gain() > tolerance)


class Unjudged(Exception):
    """The test has run, and its first result stands. The message says why."""


class Vetting:
    """`run` runs the test, and returns whether it passed. `is_runners` picks the findings that are not its doing."""

    def __init__(
        self,
        run: Callable[[], bool],
        tolerance: float,
        suppressions: Sequence[str] = (),
        is_runners: Callable[[Finding], bool] = lambda _: False,
        known_cycles: KnownCycles | None = None,
    ) -> None:
        self.known_cycles = known_cycles
        self.shared: list[Finding] = []
        self.suppressions = list(suppressions)
        self.run = run
        self.is_runners = is_runners
        self.fastest_run = float(MOST_FILLING_SECONDS)
        self.tolerance = tolerance
        #: Where the run in hand started. A test runner may move it past what it keeps for itself.
        self.start = Level()
        #: What the first run had left before a test runner's teardown, which may have taken it along.
        self.before_teardown = Level()
        self.counts_objects = False
        self.older_traces: list[list[str]] = []
        self.runs = 0
        self.has_result = False
        self.after_repeats = contextlib.ExitStack()

    def counted(self) -> Level:
        """What this test has made. Under Python's debug allocator, small objects can only be counted as one sum."""
        level = Level(*agent.counted())
        return level if self.counts_objects else level._replace(small_objects=sys.getallocatedblocks())

    def level(self) -> Level:
        """The traces of a seed only replace the last test's, and would have every test that sets one run twice."""
        traces = (new for new in seed_traces() if all(new is not old for old in self.older_traces))
        return self.counted().minus(Level(small_objects=sum(map(len, traces))))

    def gain_since(self, earlier: Level) -> Level:
        """The cache of attribute lookups keeps names that a test has made."""
        gain = self.level().minus(earlier)
        if gain.small_objects < FEWEST_SMALL_OBJECTS:
            return gain
        agent.forget_cached_names()
        return self.level().minus(earlier)

    def run_once(self) -> bool:
        self.runs += 1
        passed = self.run()
        self.has_result = True
        if not passed and self.runs > 1:
            raise Unjudged("it left memory behind, and failed when it was repeated")
        return passed

    def left_by_run(self, clean_up: Callable[[], object]) -> Level:
        """Nothing, if the run failed or left a scope open."""
        self.start = self.level()._replace(handles=count_handles())
        traced = Session.traced
        if not self.run_once() or agent.has_open_scopes():
            self.before_teardown = Level()
            return Level()
        if Session.traced != traced:
            raise Unjudged("it or one of its fixtures calls Stanch itself, which ends the count")
        clean_up()
        return self.gain_since(self.start)._replace(handles=count_handles() - self.start.handles)

    def left_by_first_run(self) -> Level:
        """Nothing is frozen in it, since its result is the test's."""
        empty_free_lists()
        self.older_traces = seed_traces()
        self.counts_objects = agent.count_anew()
        left = self.left_by_run(collect_young)
        outlive(left.gain())
        return left

    def repeat_leaves_memory(self) -> bool:
        return self.left_by_run(collect).exceeds(self.tolerance)

    def repeat_leaves_memory_or_callback(self) -> bool:
        """A further hook that saves the same tensor as the last one did is less than what pytest itself leaves."""
        before = count_callbacks()
        return self.repeat_leaves_memory() or (count_callbacks() > before and self.tolerance < FEWEST_BYTES)

    def makes_known_cycle(self, first: Level) -> bool:
        """The first run counts if its tensors outlast a repeat. What is counted by line adds nothing to the level."""
        if self.known_cycles and not self.tolerance:
            self.shared = self.known_cycles.made_by(lambda: self.left_by_run(collect).tensors == 0 < first.tensors)
        return bool(self.shared)

    def always_leaves_memory(self) -> bool:
        left = self.left_by_first_run()
        if not (self.before_teardown.exceeds(self.tolerance) or left.exceeds(self.tolerance)):
            return False
        self.after_repeats.enter_context(other_random_numbers())
        with frozen():
            # Few healthy tests leave a tensor, so one that does is looked at closely, and for the known cycles first.
            if max(left.tensors, self.before_teardown.tensors) > 0:
                return self.makes_known_cycle(left) or all(self.repeat_leaves_memory_or_callback() for _ in range(2))
            return self.repeat_leaves_memory() and (self.makes_known_cycle(left) or self.repeat_leaves_memory())

    def count(self) -> Report | bool:
        """A report if a scope was left open, and otherwise whether every run left memory behind."""
        session = Session(COUNT)
        try:
            try:
                suspect = self.always_leaves_memory()
            finally:
                left_open = session.end(scopes_are_due=True)
            return Report(session.diagnose(0, "True", *self.suppressions)) if left_open else suspect
        finally:
            session.discard()
            recover_from_captures()

    def repeat(self) -> None:
        started = clock_gettime(CLOCK_MONOTONIC)  # Libraries that freeze time leave this clock alone.
        self.run_once()
        collect(1)
        self.fastest_run = min(self.fastest_run, clock_gettime(CLOCK_MONOTONIC) - started)

    def check(self, warmup: int) -> Report:
        return Repeats(self.repeat, warmup, FEWEST_REPEATS, self.tolerance, self.suppressions).report()

    def leaks_of(self, report: Report | None) -> list[Finding]:
        """What the collector frees is no test's leak."""
        findings = [found for found in (report.findings if report else self.shared) if not self.is_runners(found)]
        return [found for found in findings if found.kind not in ("collectable-cycle", "fork-hazard")]

    def let_caches_fill(self, report: Report) -> Report:
        """A bounded cache grows like a leak until it is full. Descriptors and their like are too scarce to try."""
        leaks = self.leaks_of(report)
        if not leaks or any(leak.kind != "growth" or SCARCE & leak.keys() for leak in leaks):
            return report
        rate = max(sum(leak.bytes_per_step or 0 for leak in leaks), 1)
        in_time = int(MOST_FILLING_SECONDS / max(self.fastest_run, 1e-6))
        runs = min(MOST_FILLING_RUNS, in_time, MOST_FILLING_BYTES // rate)
        with contextlib.suppress(Unjudged):
            if runs > FEWEST_REPEATS:
                return self.check(warmup=runs - FEWEST_REPEATS)
        return report

    def examine(self) -> Report | None:
        stay_on()
        counted = self.count()
        if isinstance(counted, Report):
            return counted
        return self.let_caches_fill(self.check(warmup=1)) if counted and not self.shared else None

    def report(self) -> Report | None:
        """Runs the test whatever becomes of Stanch. Raises Unjudged, or what the first run raised."""
        try:
            with self.after_repeats:
                return self.examine()
        except Exception as error:
            if isinstance(error, Unjudged) or (self.runs and not self.has_result):
                raise
            problem = f"Stanch failed: {type(error).__name__}: {error}"
        if not self.runs:
            self.run_once()
        raise Unjudged(problem)


def recover_from_captures() -> None:
    """A capture that was left open would fail or abort later tests."""
    if not agent.repair_captures():
        return
    cuda = sys.modules["torch.cuda"]
    cuda.set_stream(cuda.default_stream())
    # Random operators raise until some capture has succeeded.
    with warnings.catch_warnings(), contextlib.suppress(RuntimeError):
        warnings.simplefilter("ignore")
        with cuda.graph(cuda.CUDAGraph()):
            pass


def spell(leaks: list[Finding]) -> str:
    return "\n\n".join(map(str, leaks))


class LeakCheckMixin(unittest.TestCase):
    """Checks each test of a unittest.TestCase for leaks. Put it first among the bases."""

    #: Bytes that each run of a test may leave behind.
    stanch_tolerance: float = 0
    #: Files of suppressions, as for `stanch run`.
    stanch_suppressions: Sequence[str] = ()

    def run(self, result: unittest.TestResult | None = None) -> unittest.TestResult | None:
        name = self._testMethodName
        method = getattr(self, name)
        if isinstance(self, unittest.IsolatedAsyncioTestCase):
            warnings.warn(f"LeakCheckMixin does not check {self.id()}, which is asynchronous", stacklevel=2)
            return super().run(result)
        collect_before_test()
        setattr(self, name, functools.wraps(method)(lambda: self._vet(method)))
        try:
            return super().run(result)
        finally:
            self.__dict__.pop(name, None)

    def _vet(self, method: Callable[[], Any]) -> None:
        def run() -> bool:
            if vetting.runs == 1:
                method()
                return True
            try:
                self.tearDown()
                self.doCleanups()
                self.setUp()
                agent.excuse_scopes()
                method()
            except Exception:
                return False
            return True

        vetting = Vetting(run, self.stanch_tolerance, checked_suppressions(self.stanch_suppressions))
        try:
            report = vetting.report()
        except Unjudged as why:
            warnings.warn(f"{self.id()} could not be judged: {why}", stacklevel=1)
            return
        if leaks := vetting.leaks_of(report):
            self.fail(f"this test leaks\n\n{spell(leaks)}")
        if report and report.verdict == "inconclusive":
            warnings.warn(f"{self.id()} could not be judged\n{report}", stacklevel=1)
