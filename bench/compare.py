"""Times each workload bare, under Stanch and under memray.

The three jobs are alive at once and take turns at a few steps each, so that the machine's drift hits all alike.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

HERE = Path(__file__).resolve().parent
STEPS_PER_TURN = {"tiny_ops": 50, "transformer": 2}
TOOLS = {
    "bare": [],
    "stanch": ["-m", "stanch", "run", "--", sys.executable],
    "memray": ["-m", "memray", "run", "--quiet", "--output", "memray.bin"],
}


def start(tool: str, workload: str, folder: str) -> subprocess.Popen[str]:
    command = [sys.executable, *TOOLS[tool], str(HERE / "driver.py"), str(HERE / "workloads" / f"{workload}.py")]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=folder, env=environment, stdin=pipe, stdout=pipe, text=True, bufsize=1)


def take_turn(job: subprocess.Popen[str], steps: int) -> float:
    assert job.stdin and job.stdout
    print(steps, file=job.stdin)
    return float(job.stdout.readline())


def measure(workload: str, rounds: int) -> list[dict[str, float]]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        jobs = {tool: stack.enter_context(start(tool, workload, folder)) for tool in TOOLS}
        steps = STEPS_PER_TURN[workload]
        return [{tool: take_turn(job, steps) for tool, job in jobs.items()} for _ in range(rounds + 1)][1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    rounds = parser.parse_args().rounds
    results = {workload: measure(workload, rounds) for workload in STEPS_PER_TURN}
    print(f"{'workload':12} {'tool':7} {'ms a step':>9} {'times bare':>10}  quartiles of {rounds} rounds")
    for workload, turns in results.items():
        for tool in TOOLS:
            milliseconds = 1000 * statistics.median(turn[tool] for turn in turns)
            low, median, high = statistics.quantiles(turn[tool] / turn["bare"] for turn in turns)
            print(f"{workload:12} {tool:7} {milliseconds:9.3f} {median:10.2f}  {low:.2f} to {high:.2f}")


if __name__ == "__main__":
    main()
