"""Checks a report against a case's known cause. tests/cases/README.md describes the cases."""

import json
from pathlib import Path

import pytest

from harness import TESTS, exhaustive, path_of, slow, torchrun

CASES = {path.stem: json.loads(path.read_text()) for path in sorted((TESTS / "cases").glob("*.json"))}
LOOK_ALIKES = [name for name, truth in CASES.items() if truth["kind"] == "none"]


def by_cost(names, quick=(), slower=()):
    """Every case takes seconds to import PyTorch, so most are left to `make test-exhaustive`."""
    return [name if name in quick else slow(name) if name in slower else exhaustive(name) for name in names]


def run_case(stanch, name, *arguments, late=False):
    if late:
        return stanch.watch(TESTS / "cases" / f"{name}.py", *arguments)
    launcher = torchrun(CASES[name]["ranks"]) if CASES[name]["ranks"] > 1 else []
    return stanch.run(*launcher, TESTS / "cases" / f"{name}.py", *arguments)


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
    if truth["site"]:
        source = (TESTS / "cases" / f"{name}.py").read_text().splitlines()
        own = [frame for frame in finding["allocated_at"] if Path(frame["file"]).stem == name]
        assert any(truth["site"] in source[frame["line"] - 1] for frame in own), result.err
    if truth["bytes_per_step"]:
        assert finding["bytes_per_step"] == pytest.approx(truth["bytes_per_step"], rel=0.25)
    if "leaking_ranks" in truth:
        assert {process["rank"] for process in finding["processes"]} == set(truth["leaking_ranks"])
    return finding


def check_healthy(stanch, name, late=False):
    truth = CASES[name]
    result = run_case(stanch, name, *([] if truth["kind"] == "none" else ["--fixed"]), late=late)
    assert {finding["kind"] for finding in result.findings} <= {truth.get("fixed_allows")}, result.err
    assert result.verdict != "inconclusive", result.err
