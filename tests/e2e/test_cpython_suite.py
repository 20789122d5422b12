"""CPython's own regression tests end alike bare and watched, with snapshots throughout."""

import json
import subprocess

import pytest

from harness import PROGRAMS, Stanch, exhaustive

pytestmark = pytest.mark.slow

SUITES = ["multiprocessing_fork", "signal", "subprocess", "threading", "os", "mmap", "ctypes", "sqlite3", "gc"]
# The cases that can tell, each with the reason.
EXCEPTIONS = {}


def run_both_ways(folder, suite, cases=()):
    """Side by side, since they mostly sleep."""
    bare, watched = Stanch(folder / "bare"), Stanch(folder / "watched")
    command = [bare.python, PROGRAMS / "cpython_suite.py", "endings.json", f"test_{suite}", *cases]
    for stanch in bare, watched:
        stanch.folder.mkdir(parents=True)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with bare.spawn(*command, **quiet) as first, watched.start("run", "--", *command, **quiet) as second:
        assert (first.wait(), second.wait()) == (0, 0)
    return [json.loads((stanch.folder / "endings.json").read_text()) for stanch in (bare, watched)]


def differences(bare, watched):
    cases = {*bare["endings"], *watched["endings"]} - set(EXCEPTIONS)
    return sorted(case for case in cases if bare["endings"].get(case) != watched["endings"].get(case))


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("suite", [*SUITES, *map(exhaustive, ["multiprocessing_spawn", "multiprocessing_forkserver"])])
def test_same_results(tmp_path, suite):
    bare, watched = run_both_ways(tmp_path / "whole", suite)
    assert list(bare["endings"].values()).count("passed") > 30
    assert watched["snapshots"] > 0
    print(len(bare["endings"]), "cases,", watched["snapshots"], "snapshots finished;", differences(bare, watched))
    # Some of these cases are timed, and fail now and then on a busy machine, with Stanch or without.
    if differing := differences(bare, watched):
        bare, watched = run_both_ways(tmp_path / "again", suite, differing)
        assert len(bare["endings"]) == len(differing), differing
    assert {case: watched["details"].get(case) for case in differences(bare, watched)} == {}
