"""Fails each of the agent's own allocations, opens, reads, writes and clones in turn.

A seeded sample of them is run, or all with EVERY_FAULT=1 in the environment."""

import os
import random

import pytest

from harness import exhaustive, path_of, slow
from schemas import load_report
from surroundings import build_library, job

CAUSES = {
    "M": "memory",
    "O": "Too many open files",
    "W": "No space left on device",
    "R": "Input/output error",
    "C": "Resource temporarily unavailable",
}
CYCLES = """
import sys, torch
weight = torch.ones(1 << 16, requires_grad=True)
def forward():
    kept = weight * 2
    kept.register_hook(lambda grad: grad + kept.detach())
    return kept.sum()
for step in range(30):
    forward().backward()
print(weight.grad.sum().item())
sys.exit(3)
"""
LATE = """
import json, sys, stanch
kept = []
def train():
    for step in range(30):
        kept.append(bytearray(1 << 20))
        len(kept)
try:
    with stanch.watch() as watch:
        train()
except RuntimeError as error:
    assert "memory" in str(error) and not kept, error
    train()
else:
    with open("report.json", "w") as file:
        json.dump(watch.report.json, file)
print(len(kept))
sys.exit(3)
"""
# The source, the options of `stanch run` or None for a late start, the kind of its leak, and the size of the sample.
JOBS = {
    "small": (job(), [], "growth", 6),
    "more": (job(), [], "growth", 40),
    "late": (LATE, None, "growth", 8),
    "torch": (CYCLES, [], "unbreakable-cycle", 2),
    "contained": (CYCLES, ["--contain"], "unbreakable-cycle", 3),
}


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("failing"), "failing", "-O1")


class Trials:
    def __init__(self, stanch, library, name, in_snapshot):
        self.stanch = stanch
        source, self.options, self.kind, self.sample = JOBS[name]
        self.command = [stanch.python, stanch.write("job.py", source)]
        self.log = stanch.folder / "calls"
        self.settings = f"LD_PRELOAD='{library}'${{LD_PRELOAD:+:$LD_PRELOAD}} FAILING_LOG='{self.log}'"
        self.settings += " FAILING_IN_SNAPSHOT=1" * in_snapshot
        self.first, self.calls = self.run(0, onwards=False)
        assert self.first.status == 3, self.first.err
        self.first.only(self.kind)

    def run(self, number, onwards):
        """Returns the result, and the sorts of the calls."""
        settings = f"{self.settings} FAILING_CALL={number}{' FAILING_ONWARDS=1' * onwards}"
        command = ["sh", "-c", f'{settings} exec "$@"', "sh", *self.command]
        report = self.stanch.folder / "report.json"
        for path in (self.log, report, *self.stanch.files("*")):
            path.unlink(missing_ok=True)
        if self.options is None:
            result = self.stanch.execute(*command)
            result.report = load_report(report.read_text()) if report.exists() else None
        else:
            result = self.stanch.run_command(*command, options=self.options)
        return result, self.log.read_text().replace("\0", "")

    def check(self, number, onwards):
        """Returns whether a call failed. Their number varies a little from run to run."""
        result, calls = self.run(number, onwards)
        about = f"call {number}, onwards: {onwards}\n{result.err}\n{result.report and result.notes}"
        assert (result.status, result.out) == (self.first.status, self.first.out), about
        failed = set(filter(str.isupper, calls))
        if not result.report:
            assert failed == {"M"}, about
        elif result.findings:
            assert [finding["kind"] for finding in result.findings] == [self.kind], about
            assert "kept" in path_of(result.findings[0]), about
        else:
            assert result.verdict == "inconclusive", about
            assert any(CAUSES[sort] in note["message"] for sort in failed for note in result.report["notes"]), about
        return bool(failed)


@pytest.mark.parametrize("in_snapshot", [False, True], ids=["job", "snapshot"])
@pytest.mark.parametrize("name", ["small", slow("late"), *map(exhaustive, ["more", "torch", "contained"])])
def test_failed_call(stanch, failing, name, in_snapshot):
    trials = Trials(stanch, failing, name, in_snapshot)
    assert set(trials.calls) >= set("mow")
    faults = [(number + 1, onwards) for number in range(len(trials.calls)) for onwards in (False, True)]
    if not os.environ.get("EVERY_FAULT"):
        faults = random.Random(name).sample(faults, trials.sample)
    met = [trials.check(*fault) for fault in faults]
    assert any(met)
    print(f"{sum(met)} of {len(met)} runs met their fault")
