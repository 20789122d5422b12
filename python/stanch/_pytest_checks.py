"""Runs pytest's tests through a Vetting."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections import deque
from collections.abc import Iterator
from json import dumps, loads
from typing import Any

import pytest
from _pytest import unraisableexception
from _pytest.runner import runtestprotocol

from ._api import require_at_least
from ._collector import collect_before_test, collect_young
from ._pytest_gate import Gate, Outcome, cause_of
from ._results import Finding
from ._session import agent
from ._test_runner import is_pytests_own
from ._vetting import Level, Unjudged, Vetting, spell

# A repeat is slower than the first run, since its every allocation is traced to a line.
TIMEOUTS_FOR_A_REPEAT = 3


def tolerance_of(item: pytest.Item) -> float | None:
    """None if the test is not to be checked. The closest marker decides."""
    marker = next((mark for mark in item.iter_markers() if mark.name in ("stanch", "no_stanch")), None)
    if marker is None:
        return 0 if item.config.getoption("stanch") else None
    if marker.name == "no_stanch":
        return None
    try:
        if marker.args or set(marker.kwargs) - {"tolerance"}:
            raise TypeError("it takes only tolerance=BYTES")
        tolerance: float = marker.kwargs.get("tolerance", 0)
        require_at_least("tolerance", tolerance, 0, (int, float))
    except (TypeError, ValueError) as error:
        raise pytest.UsageError(f"the stanch marker of {item.nodeid}: {error}") from None
    return tolerance


def closure_makers(path: list[Any], fixtures: list[str]) -> Iterator[str]:
    """The functions in which the closures on a path were defined, but for one that has captured a fixture."""
    for hop in path:
        if hop.get("via_kind") == "captured" and hop["via"] not in fixtures:
            yield hop["object"].removeprefix("function ").partition(".<locals>")[0]


def blame(reports: list[pytest.TestReport], leaks: list[Finding]) -> None:
    report = next((report for report in reports if report.when == "call"), reports[0])
    if report.failed:
        report.sections.append(("stanch", spell(leaks)))
        return
    report.outcome = "failed"
    report.longrepr = spell(leaks)
    report.__dict__.pop("wasxfail", None)


@contextlib.contextmanager
def unheard(hook: Any) -> Iterator[None]:
    """Subtests report themselves as they run, and pluggy has no public way to keep that from its listeners."""
    listeners = getattr(hook, "_hookimpls", [])
    saved, listeners[:] = list(listeners), []
    try:
        yield
    finally:
        listeners[:0] = saved


@contextlib.contextmanager
def set_aside(queue: deque[object]) -> Iterator[None]:
    saved = list(queue)
    try:
        yield
    finally:
        queue.clear()
        queue.extend(saved)


@contextlib.contextmanager
def lenient_hypothesis(item: pytest.Item) -> Iterator[None]:
    """A repeat is slower, and calls a method on a new instance. Hypothesis would fail it for either."""
    test = getattr(item, "function", None)
    settings = getattr(test, "_hypothesis_internal_use_settings", None)
    with pytest.MonkeyPatch.context() as patch:
        if settings:
            checks = list(sys.modules["hypothesis"].HealthCheck)
            lenient = type(settings)(settings, deadline=None, suppress_health_check=checks)
            patch.setattr(test, "_hypothesis_internal_use_settings", lenient)
        yield


def failure_in(reports: list[pytest.TestReport]) -> str:
    crashes = (getattr(report.longrepr, "reprcrash", None) for report in reports if report.failed)
    return next((": " + crash.message.partition("\n")[0] for crash in crashes if crash), "")


class Trial:
    """The runs of one test. Only the first is reported."""

    def __init__(
        self, item: pytest.Item, nextitem: pytest.Item | None, tolerance: float, timer: Any, gate: Gate
    ) -> None:
        self.gate = gate
        self.failure = ""
        self.after_setup = Level()
        self.item = item
        self.name: str = getattr(getattr(item, "function", None), "__qualname__", item.nodeid)
        self.timer = timer
        self.nextitem = nextitem
        self.reports: list[pytest.TestReport] = []
        self.vetting = Vetting(self.run, tolerance, gate.suppressions, is_pytests_own, gate.known_cycles)

    @contextlib.contextmanager
    def timed(self, timeouts: int = 1) -> Iterator[None]:
        """pytest-timeout's timer runs while the test does, and not while Stanch does."""
        hook, timer = self.item.config.hook, self.timer
        if timer:
            hook.pytest_timeout_set_timer(item=self.item, settings=timer._replace(timeout=timer.timeout * timeouts))
        try:
            yield
        finally:
            self.stop_timer()

    def stop_timer(self) -> None:
        if self.timer:
            self.item.config.hook.pytest_timeout_cancel_timer(item=self.item)

    def hide_unraisable_exceptions(self) -> None:
        """Those of the first run's garbage wait in a queue to be reported, and a repeat would use them up."""
        key: Any = getattr(unraisableexception, "unraisable_exceptions", None)
        queue: deque[object] = self.item.config.stash.get(key, deque())
        if self.vetting.runs == 2:
            self.vetting.after_repeats.enter_context(set_aside(queue))
        queue.clear()

    def run(self) -> bool:
        if not self.reports:
            with self.timed():
                self.reports = runtestprotocol(self.item, log=False, nextitem=self.nextitem)
            return all(report.passed for report in self.reports)
        self.hide_unraisable_exceptions()
        if self.vetting.runs == 2:
            self.vetting.after_repeats.enter_context(lenient_hypothesis(self.item))
        sections, properties = list(self.item._report_sections), list(self.item.user_properties)
        # With its parent as the next item, only the test's own fixtures are torn down.
        # Where pytest-rerunfailures expects to rerun a failure, it puts the wider fixtures aside.
        attempt = self.item.__dict__.get("execution_count")
        if attempt:
            self.item.__dict__["execution_count"] = sys.maxsize
        logreport = self.item.config.hook.pytest_runtest_logreport
        try:
            with warnings.catch_warnings(record=True), unheard(logreport), self.timed(TIMEOUTS_FOR_A_REPEAT):
                reports = runtestprotocol(self.item, log=False, nextitem=self.item.parent)  # type: ignore[arg-type]
        except pytest.fail.Exception:  # The timer fired between two phases.
            return False
        finally:
            self.item._report_sections[:], self.item.user_properties[:] = sections, properties
            if attempt:
                self.item.__dict__["execution_count"] = attempt
        self.failure = failure_in(reports)
        return all(report.passed for report in reports)

    def look_before_wider_teardown(self) -> None:
        """The last test of a module takes its fixtures along, and with them whatever it has left in those."""
        collect_young()
        self.vetting.before_teardown = self.vetting.gain_since(self.after_setup)

    def tear_down_the_rest(self) -> None:
        stack = self.item.session._setupstate
        with self.timed():
            call = pytest.CallInfo.from_call(lambda: stack.teardown_exact(self.nextitem), "teardown")
        if call.excinfo:
            self.reports[-1] = pytest.TestReport.from_item_and_call(self.item, call)

    def earlier_test_behind(self, leak: Finding) -> str:
        """One that has failed, if only closures from its body hold this leak, as its hooks on a shared model do."""
        failed, fixtures = self.gate.failed_tests, getattr(self.item, "fixturenames", [])
        tests = [
            [
                failed[maker]
                for maker in closure_makers(holder["path"], fixtures)
                if maker in failed.keys() - {self.name}
            ]
            for holder in leak.get("holders", [])
        ]
        return tests[0][0] if tests and all(tests) else ""

    def judge(self) -> None:
        unjudged = ""
        self.stop_timer()
        collect_before_test()
        try:
            report = self.vetting.report()
        except Unjudged as why:
            report, unjudged = None, f"{why}{self.failure}"
        if self.vetting.runs > 1:
            self.tear_down_the_rest()
        passed = all(report.passed for report in self.reports)
        found = self.vetting.leaks_of(report)
        leaks = [leak for leak in found if not self.earlier_test_behind(leak)]
        if new := [leak for leak in leaks if not self.gate.allows(leak)]:
            blame(self.reports, new)
            self.gate.failed_tests.setdefault(self.name, self.item.nodeid)
        # One that is allowed must not hide another in the same test.
        for leak in new:
            self.gate.known_cycles.add(leak, self.item.nodeid)
        if report and report.verdict == "inconclusive":
            unjudged = "; ".join(note.message for note in report.notes if not note.code.startswith("small-"))
        elif found and not leaks:
            earlier_test = self.earlier_test_behind(found[0])
            unjudged = f"it adds to what {earlier_test} has leaked; mend that first, or run this one alone"
        # Only plain dictionaries can be sent from a worker of pytest-xdist.
        findings = [{**leak, "cause": cause_of(leak)} for leak in leaks]
        Outcome(
            checked=passed or bool(leaks),
            runs=self.vetting.runs,
            unjudged=unjudged,
            suppressed=report.json["suppressed"] if report else 0,
            findings=loads(dumps(findings)),
            texts={cause_of(leak): str(leak) for leak in new},
        ).attach(self.reports[-1])


class Checks:
    trial: Trial | None = None
    timer: Any = None

    def __init__(self, gate: Gate) -> None:
        self.gate = gate

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, settings: Any) -> None:
        if not self.trial and not settings.func_only:
            self.timer = settings

    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        timer, self.timer = self.timer, None
        tolerance = tolerance_of(item)
        if tolerance is None:
            agent.stop_counting()
            return None

        def vet(*_arguments: object, **_options: object) -> list[pytest.TestReport]:
            self.trial = trial = Trial(item, nextitem, tolerance, timer, self.gate)
            try:
                trial.judge()
            finally:
                self.trial = None
            return trial.reports

        # Only one plugin can run a test. pytest-rerunfailures has no hook for an attempt, so it is lent this one.
        if rerunner := item.config.pluginmanager.get_plugin("rerunfailures"):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(rerunner, "runtestprotocol", vet, raising=False)
                if rerunner.pytest_runtest_protocol(item, nextitem):
                    return True
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        for report in vet():
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self) -> Iterator[None]:
        """A fixture may rightly keep a scope open for many tests."""
        yield
        if self.trial:
            agent.excuse_scopes()
            self.trial.after_setup = self.trial.vetting.level()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """A node's latest finalizer runs first, once the test's own are done."""
        trial, stack = self.trial, item.session._setupstate.stack
        if not trial or trial.reports:
            return
        leaving = [node for node in stack if node is not item and not (nextitem and node in nextitem.listchain())]
        # Each node has one finalizer of its own, and the others are those of its fixtures.
        if any(len(stack[node][0]) > 1 for node in leaving):
            leaving[-1].addfinalizer(trial.look_before_wider_teardown)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Iterator[None]:
        """The reports of the first run are kept, and are not what it left behind."""
        trial = self.trial if self.trial and not self.trial.reports else None
        before = trial.vetting.counted() if trial else Level()
        yield
        if trial:
            fall = before.minus(trial.vetting.counted())
            trial.vetting.start, trial.after_setup = trial.vetting.start.minus(fall), trial.after_setup.minus(fall)
