"""Leak checks from inside a process. docs/python.md is their manual."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import weakref
from collections.abc import Iterable
from typing import Callable, NamedTuple

from ._collector import Garbage
from ._results import Answer, Inconclusive, LeakError, PeakReport, Report
from ._session import CHECK, COUNT, JOB, Session, adopt_device_blocks, agent, answer, in_fresh_thread, make_room, state

FEWEST_REPEATS = 10
# check() goes up to this many times `repeat` to see a trend.
MOST_ROUNDS = 8


def require_at_least(name: str, value: float, least: int, kinds: tuple[type, ...] = (int,)) -> None:
    if not isinstance(value, kinds) or isinstance(value, bool):
        raise TypeError(f"{name} must be {'an integer' if kinds == (int,) else 'a number'}, not {value!r}")
    if not value >= least:
        raise ValueError(f"{name} must be at least {least}, not {value}")


def checked_suppressions(files: Iterable[str | os.PathLike[str]]) -> list[str]:
    """Their absolute paths, since a test may change the working folder. Raises ValueError for one that is of no use."""
    paths = [os.path.abspath(file) for file in ([files] if isinstance(files, (str, os.PathLike)) else files)]
    try:
        if paths:
            answer("suppressions", *paths)
    except RuntimeError as error:
        raise ValueError(str(error).removeprefix("stanch: ")) from None
    return paths


class Repeats(NamedTuple):
    fn: Callable[[], object]
    warmup: int
    repeat: int
    tolerance: float
    suppressions: list[str]

    def call(self, garbage: Garbage, insists: bool) -> bool:
        """Returns whether memory had settled. With `insists` there are two snapshots, whatever the trend."""
        fewest, most = self.repeat * (1 + insists), MOST_ROUNDS * self.repeat
        # From another line, the warm-up's blocks would have other sites, and replacing them would look like growth.
        for call in range(1 - self.warmup, most + 1):
            self.fn()
            if insists:
                garbage.limit()
            else:
                garbage.collect_after(call)
            if call == most:
                garbage.collect_at_last()
            agent.after_call(call > 0)
            if insists and call in (self.repeat, fewest):
                agent.snapshot()
            if call >= fewest and not agent.is_unsettled(self.tolerance):
                return True
        return False

    def judge(self, garbage: Garbage, insists: bool = False) -> Report:
        session = Session(CHECK)
        try:
            try:
                agent.pin_callers()
                with garbage.kept() if insists else contextlib.nullcontext():
                    settled = self.call(garbage, insists)
            finally:
                session.end(scopes_are_due=True)
            return Report(session.diagnose(self.tolerance, str(settled), *self.suppressions))
        finally:
            session.discard()

    def report(self) -> Report:
        garbage = Garbage(self.tolerance)
        report = self.judge(garbage)
        if report.verdict == "clean":
            return report
        # A snapshot may have come too early, or just after a collection, or it may take two.
        if not report.findings and any(note.code == "unexplained-growth" for note in report.notes):
            return self.judge(Garbage(self.tolerance), insists=True)
        # Garbage that was left for a snapshot swells what lists it, such as a WeakSet or a class's subclasses.
        if garbage.is_finding and all(finding.kind != "collectable-cycle" for finding in report.findings):
            return self.judge(Garbage(self.tolerance, may_be_finding=False))
        return report


def check(
    fn: Callable[[], object],
    warmup: int = 3,
    repeat: int = FEWEST_REPEATS,
    *,
    tolerance: float = 0,
    suppressions: Iterable[str | os.PathLike[str]] = (),
) -> Report:
    """Call `fn` again and again, and report what each call leaves behind beyond `tolerance` bytes.

    It takes ten repeats to judge. There are more than `repeat` if memory rises at only a few of them, or if its holder
    was not seen. `suppressions` are files, as for `stanch run`.
    """
    if not callable(fn):
        raise TypeError(f"check() takes a function to call, not {type(fn).__name__}")
    require_at_least("warmup", warmup, 0)
    require_at_least("repeat", repeat, 1)
    require_at_least("tolerance", tolerance, 0, (int, float))
    return Repeats(fn, warmup, repeat, tolerance, checked_suppressions(suppressions)).report()


def assert_no_leak(
    fn: Callable[[], object],
    warmup: int = 3,
    repeat: int = FEWEST_REPEATS,
    *,
    tolerance: float = 0,
    suppressions: Iterable[str | os.PathLike[str]] = (),
) -> None:
    """As check(), but raise LeakError or Inconclusive unless the verdict is clean."""
    __tracebackhide__ = True
    report = check(fn, warmup, repeat, tolerance=tolerance, suppressions=suppressions)
    if report.verdict != "clean":
        raise (LeakError if report.verdict == "leak" else Inconclusive)(report)


def peak(fn: Callable[[], object], repeat: int = 4) -> PeakReport:
    """Call `fn` a few times, and say what is live at its peak and what need not be, as `stanch run --peak` does."""
    if not callable(fn):
        raise TypeError(f"peak() takes a function to call, not {type(fn).__name__}")
    require_at_least("repeat", repeat, 1)
    session = Session(JOB)
    was_on: list[bool] = []
    try:
        try:
            in_fresh_thread(lambda: was_on.append(agent.explain_peak(True)))
            for _ in range(repeat):
                fn()
                agent.after_call(True)
        finally:
            session.end()
            agent.explain_peak(any(was_on))
        return PeakReport(session.diagnose())
    finally:
        session.discard()


class Watch:
    """What watch() returns."""

    _report: Report | None = None

    @property
    def report(self) -> Report:
        if self._report is None:
            raise RuntimeError("there is no report until the `with` block has ended, nor if an outer one has it")
        return self._report

    def __enter__(self) -> Watch:
        self._report = None
        self._session = Session(JOB)
        return self

    def __exit__(self, *_exception: object) -> None:
        try:
            self._session.end(scopes_are_due=True)
            self._report = Report(self._session.diagnose())
        finally:
            self._session.discard()


def watch() -> Watch:
    """Watch a `with` block as `stanch run` watches a job. Its `report` is ready afterwards, even after an exception."""
    return Watch()


class Containment(Watch):
    """What contain() returns. It has already begun."""

    def __init__(self) -> None:
        make_room()
        self._has_record = not state()
        if self._has_record:
            super().__enter__()
            atexit.register(self._report_at_exit, os.getpid())
        self._was_on = False
        in_fresh_thread(self._turn_on)

    def _turn_on(self) -> None:
        self._was_on = agent.set_containment(True)

    def __enter__(self) -> Containment:
        return self

    def __exit__(self, *_exception: object) -> None:
        agent.set_containment(self._was_on)
        if self._has_record:
            atexit.unregister(self._report_at_exit)
            super().__exit__()

    def _report_at_exit(self, pid: int) -> None:
        if pid == os.getpid():
            self.__exit__()
            print(self.report, file=sys.stderr)


def contain() -> Containment:
    """From now on, free the cycles that are proved dead, as `stanch run --contain` does.

    The report is printed at exit. Used in a `with` statement it ends with the block, and leaves a `report` instead.
    If Stanch was already watching, the findings are in that report.
    """
    return Containment()


def ask(question: str, box: list[object], *details: str) -> Answer:
    make_room()
    now = state()
    if now and now.mode != COUNT:
        return Answer(answer(question, agent.ask(box), *details))
    session = Session(COUNT)
    try:
        try:
            adopt_device_blocks()
            stem = agent.ask(box)
        finally:
            session.end()
        return Answer(answer(question, stem, *details))
    finally:
        session.discard()


def why(obj: object) -> Answer:
    """Say what keeps `obj` alive, through C++ too. Given a weak reference, say that of its object.

    Of a module, dead or alive, it also says what keeps its tensors.
    """
    box = [obj, True]
    del obj
    return explain(box)


def explain(box: list[object]) -> Answer:
    """The box has the asker's only reference, and then whether that was the argument of a call."""
    if issubclass(type(box[0]), weakref.ref):
        box[:] = weakref.ref.__call__(box[0]), False  # type: ignore[arg-type]
        if box[0] is None and "torch" not in sys.modules:
            return Answer({"text": "The object has been freed.", "holders": []})
        if box[0] is None:
            box.clear()
    return ask("why", box)


def top(count: int = 10) -> Answer:
    """List what retains the most memory right now."""
    require_at_least("count", count, 1)
    return ask("top", [], str(count))
