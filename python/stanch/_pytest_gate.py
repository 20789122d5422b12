"""What a whole session of pytest allows, and what it says at its end.

It reads the tests' reports alone, since under pytest-xdist the tests run in other processes.
"""

from __future__ import annotations

import json
import os
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from . import _baseline
from ._api import checked_suppressions
from ._known_cycles import KnownCycles
from ._results import Finding


class Outcome(NamedTuple):
    """Of one test. One that was skipped, or failed by itself, is not `checked`."""

    checked: bool
    runs: int
    unjudged: str
    suppressed: int
    findings: list[dict[str, Any]]
    #: Of the findings that fail the test, by their causes.
    texts: dict[str, str]

    def attach(self, report: pytest.TestReport) -> None:
        """To the report of the teardown, whose properties go into JUnit's XML."""
        report.stanch = self._asdict()  # type: ignore[attr-defined]
        report.user_properties += [("stanch_finding", json.dumps(finding)) for finding in self.findings]
        report.user_properties += [("stanch_not_judged", self.unjudged)] * bool(self.unjudged)


def cause_of(finding: Finding) -> str:
    """A fingerprint takes every `cache`, and every fixture that is a list, for one holder.

    So a holder also goes by its module, or else by the function that allocates for it.
    """
    if finding.kind not in ("growth", "graph-chain") or "known_leak" in finding:
        return finding.fingerprint
    names = [hop.object for hop in finding.path if hop.object.startswith("module ")][-1:]
    if not names or any(hop.via == "cached_result" for hop in finding.path):
        names = [f"{os.path.basename(place.file or '')} {place.function}" for place in finding.allocated_at[:1]]
    return f"{finding.fingerprint}-{zlib.crc32(ascii(names).encode()):08x}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def require_writable(path: Path) -> None:
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"cannot write {path}: it is a folder, or its folder is missing or read-only")


class Gate:
    def __init__(self, config: pytest.Config) -> None:
        self.outcomes: dict[str, Outcome] = {}
        self.known_cycles = KnownCycles()
        #: By their functions' qualified names. Only these excuse later ones, so no excuse lets a session pass.
        self.failed_tests: dict[str, str] = {}
        self.root = config.rootpath
        self.is_worker = hasattr(config, "workerinput")
        self.checks_all: bool = config.getoption("stanch")
        self.updates: bool = config.getoption("stanch_update_baseline")
        here = config.invocation_params.dir
        typed, configured = config.getoption("stanch_baseline"), config.getini("stanch_baseline")
        self.baseline_file: Path | None = (
            here / typed if typed else config.rootpath / configured if configured else None
        )
        self.json_file: Path | None = here / name if (name := config.getoption("stanch_json")) else None
        files = [here / name for name in config.getoption("stanch_suppressions") or []]
        try:
            self.suppressions = checked_suppressions([*config.getini("stanch_suppressions"), *files])
            self.baseline = self.read_baseline()
            self.check_outputs(config)
        except ValueError as error:
            raise pytest.UsageError(f"stanch: {error}") from None

    def read_baseline(self) -> _baseline.Baseline:
        if not self.baseline_file or (self.updates and not self.baseline_file.exists()):
            return {}
        try:
            return _baseline.read(self.baseline_file)
        except FileNotFoundError:
            raise ValueError(f"there is no baseline {self.baseline_file}; --stanch-update-baseline makes it") from None
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot use the baseline {self.baseline_file}: {error}") from None

    def check_outputs(self, config: pytest.Config) -> None:
        if self.updates and not self.baseline_file:
            raise ValueError("--stanch-update-baseline needs --stanch-baseline FILE")
        if config.getoption("stanch_json") == "-":
            raise ValueError("--stanch-json needs a file, since pytest prints to standard output")
        others = [self.baseline_file, *self.suppressions, config.getoption("xmlpath", None)]
        if self.json_file and self.json_file.resolve() in [Path(other).resolve() for other in others if other]:
            raise ValueError(f"--stanch-json would overwrite {self.json_file}, which another option names")
        for path in filter(None, [self.json_file, self.baseline_file if self.updates else None]):
            require_writable(path)

    def allows(self, leak: Finding) -> bool:
        return self.updates or cause_of(leak) in self.baseline

    def add(self, report: Any) -> None:
        self.outcomes[report.nodeid] = Outcome(**report.stanch)

    def counts(self) -> dict[str, int]:
        outcomes = self.outcomes.values()
        return {
            "checked": sum(outcome.checked for outcome in outcomes),
            "repeated": sum(outcome.runs > 1 for outcome in outcomes),
            "not_judged": sum(bool(outcome.unjudged) for outcome in outcomes),
            "failed": sum(bool(outcome.texts) for outcome in outcomes),
            "in_baseline": sum(bool(outcome.findings) and not outcome.texts for outcome in outcomes),
            "suppressed": sum(bool(outcome.suppressed) for outcome in outcomes),
        }

    def causes(self) -> list[dict[str, Any]]:
        """Each has the finding of its first test."""
        causes: dict[str, dict[str, Any]] = {}
        for test, outcome in self.outcomes.items():
            for finding in outcome.findings:
                new = {**finding, "in_baseline": finding["cause"] not in outcome.texts, "tests": []}
                causes.setdefault(finding["cause"], new)["tests"].append(test)
        return list(causes.values())

    def present_baseline(self) -> _baseline.Baseline:
        judged = {test: each.findings for test, each in self.outcomes.items() if each.checked and not each.unjudged}
        listed = {test for leak in self.baseline.values() for test in leak["tests"]}
        deleted: dict[str, list[Any]] = {
            test: [] for test in listed if not (self.root / test.partition("::")[0]).exists()
        }
        return _baseline.updated(self.baseline, {**deleted, **judged})

    def pytest_sessionfinish(self) -> None:
        if self.is_worker:
            return
        if self.json_file:
            unjudged = [{"test": test, "why": each.unjudged} for test, each in self.outcomes.items() if each.unjudged]
            content = {"schema": 1, "tests": self.counts(), "findings": self.causes(), "not_judged": unjudged}
            self.json_file.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        if self.updates and self.baseline_file:
            _baseline.write(self.baseline_file, self.present_baseline())

    def share_diagnoses(self, failures: list[Any]) -> None:
        """In the terminal, only the first test of each cause has its whole text."""
        first_tests: dict[str, str] = {}
        for report in failures:
            outcome = self.outcomes.get(report.nodeid)
            for cause, text in outcome.texts.items() if outcome and isinstance(report.longrepr, str) else ():
                first = first_tests.setdefault(cause, report.nodeid)
                if first != report.nodeid:
                    short = f"{text.splitlines()[0]}\n  for the same cause as {first}"
                    report.longrepr = report.longrepr.replace(text, short)

    def summary(self) -> str:
        counts = self.counts()
        causes = len({cause for outcome in self.outcomes.values() for cause in outcome.texts})
        parts = [f"{counted(counts['checked'], 'test')} checked", f"{counts['repeated']} repeated"]
        parts += f"{counts['not_judged']} not judged", f"{counts['failed']} failed"
        parts[-1] += f" for {counted(causes, 'cause')}" * bool(causes)
        parts += [f"{counts['in_baseline']} with leaks in the baseline"] * bool(counts["in_baseline"])
        parts += [f"{counts['suppressed']} with suppressed findings"] * bool(counts["suppressed"])
        hint = "" if self.outcomes or self.checks_all else "; it takes --stanch or a marker to check a test"
        return f"stanch: {', '.join(parts)}{hint}"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Any:
        self.share_diagnoses(terminalreporter.stats.get("failed", []))
        yield
        if self.counts()["not_judged"]:
            terminalreporter.section("stanch could not judge")
        for test, outcome in self.outcomes.items():
            if outcome.unjudged:
                terminalreporter.line(f"{test}: {outcome.unjudged}")
        present = self.present_baseline()
        if self.updates:
            terminalreporter.line(f"stanch: wrote {counted(len(present), 'leak')} to {self.baseline_file}")
        elif gone := len(self.baseline.keys() - present.keys()):
            terminalreporter.line(
                f"stanch: {counted(gone, 'leak')} of the baseline did not show; update it if that is fixed"
            )
        terminalreporter.line(self.summary())
