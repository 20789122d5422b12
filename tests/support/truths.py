"""Checks a report against a case's known cause. tests/cases/README.md describes the cases."""

import json
import re
from pathlib import Path

import pytest

from environments import packages_in_front
from harness import PROGRAMS, TESTS, exhaustive, path_of, slow, torchrun

CASES = {path.stem: json.loads(path.read_text()) for path in sorted((TESTS / "cases").glob("*.json"))}
LOOK_ALIKES = [name for name, truth in CASES.items() if truth["kind"] == "none"]


def by_cost(names, quick=(), slower=()):
    """Every case takes seconds to import PyTorch, so most are left to `make test-exhaustive`."""
    return [name if name in quick else slow(name) if name in slower else exhaustive(name) for name in names]


def launcher_of(name):
    return torchrun(CASES[name]["ranks"]) if CASES[name]["ranks"] > 1 else []


def run_case(stanch, name, *arguments, late=False):
    needs = CASES[name].get("needs")
    needs = CASES[name].get("fixed_needs", needs) if "--fixed" in arguments else needs
    if needs:
        stanch.environment["PYTHONPATH"] = str(packages_in_front(needs))
    if late:
        return stanch.watch(TESTS / "cases" / f"{name}.py", *arguments)
    return stanch.run(*launcher_of(name), TESTS / "cases" / f"{name}.py", *arguments)


def has_line(name, text, stack):
    source = (TESTS / "cases" / f"{name}.py").read_text().splitlines()
    return any(text in source[frame["line"] - 1] for frame in stack if Path(frame["file"]).stem == name)


def has_holders(names, entry):
    return all(any(name in path_of(holder) for holder in entry["holders"]) for name in names)


def bytes_freed(stanch, script, *arguments, launcher=()):
    """Carries out the answer in report.json in a new run, and returns the most that any process got back."""
    stanch.environment["PYTHONMALLOC"] = "malloc"
    result = stanch.execute(stanch.python, *launcher, PROGRAMS / "carries_out.py", "report.json", script, *arguments)
    amounts = [int(path.read_text()) for path in stanch.folder.glob("freed.*")]
    assert amounts, result.err
    return max(amounts)


def check_leak(stanch, name, late=False):
    truth = CASES[name]
    result = run_case(stanch, name, late=late)
    assert result.verdict == "leak", result.err
    assert len(result.findings) <= 3, result.err
    finding = result.findings[0]
    assert finding["kind"] == truth["kind"], result.err
    assert all(holder in path_of(finding) for holder in truth["holder"]), result.err
    assert len(finding["path"]) <= 30
    assert set(truth.get("also", [])) <= {other["kind"] for other in result.findings}, result.err
    assert not truth["site"] or has_line(name, truth["site"], finding["allocated_at"]), result.err
    assert "stored" not in truth or has_line(name, truth["stored"], finding["stored_at"]), result.err
    assert has_holders(truth.get("holders", []), finding), result.err
    assert not any(re.search(pattern, finding["advice"]) for pattern in truth.get("advice_lacks", []))
    assert "resource" not in truth or finding[f"{truth['resource']}_per_step"] > 0
    if truth["bytes_per_step"]:
        assert finding["bytes_per_step"] == pytest.approx(truth["bytes_per_step"], rel=0.25)
    if "leaking_ranks" in truth:
        assert {process["rank"] for process in finding["processes"]} == set(truth["leaking_ranks"])
    return finding


def check_healthy(stanch, name, late=False, fixed=False):
    truth = CASES[name]
    fixed = fixed or truth["kind"] != "none"
    result = run_case(stanch, name, *["--fixed"] * fixed, late=late)
    wanted = [] if fixed or "note" not in truth else [truth["note"]]
    notes = [note for note in result.report["notes"] if note["code"] == "left-behind"]
    assert [note["bytes"] for note in notes] == [pytest.approx(note["bytes"], rel=0.05) for note in wanted], result.err
    assert [[holder["name"] for holder in note["holders"]] for note in notes] == [note["holders"] for note in wanted]
    assert {finding["kind"] for finding in result.findings} <= {truth.get("fixed_allows")}, result.err
    assert result.verdict != "inconclusive", result.err
