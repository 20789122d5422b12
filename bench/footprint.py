"""What each tool adds besides the cost of a step: start-up, memory, and its record on disk."""

from __future__ import annotations

import argparse
import statistics
import subprocess
import tempfile
import time

from tools import ENVIRONMENT, TOOLS, start

MIB = 1 << 20
# The other tools write every allocation, so they are not run for as long.
SHORT_RUN = 10_000
IMPORT = "import time, torch; print('imported', time.time())"


def seconds_to_import(tool: str) -> float:
    """From the start of the tool's own command."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.time()
        output = subprocess.check_output(
            [*TOOLS[tool], "-c", IMPORT], cwd=folder, env=ENVIRONMENT, stderr=subprocess.DEVNULL, text=True
        )
    return next(float(line.split()[1]) for line in output.splitlines() if line.startswith("imported ")) - began


def show_start_up(tools: list[str], rounds: int) -> None:
    runs = [{tool: seconds_to_import(tool) for tool in tools} for _ in range(rounds + 1)][1:]
    print(f"{'tool':10} {'s to import torch':>17} {'times bare':>10}  quartiles of {rounds} rounds")
    for tool in tools:
        low, median, high = statistics.quantiles(run[tool] / run["bare"] for run in runs)
        print(f"{tool:10} {statistics.median(run[tool] for run in runs):17.2f} {median:10.2f}  {low:.2f} to {high:.2f}")


def show_memory(tools: list[str], steps: int) -> None:
    print(f"{'tool':10} {'steps':>9} {'MiB resident':>12} {'bytes on disk':>13}")
    for tool in tools:
        marks = sorted({SHORT_RUN, steps // 10, steps}) if tool == "stanch" else [SHORT_RUN]
        with start(tool, "one_layer") as job:
            for done, mark in zip([0, *marks], marks):
                resident = job.ask("memory", mark - done) / MIB
                on_disk = f"{job.finish():,}" if mark == marks[-1] else ""
                print(f"{tool:10} {mark:9,} {resident:12.1f} {on_disk:>13}", flush=True)


def main() -> None:
    others = [tool for tool in TOOLS if tool != "bare"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["start-up", "memory"])
    parser.add_argument("--tools", nargs="+", choices=others, default=others)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--steps", type=int, default=1_000_000)
    options = parser.parse_args()
    if options.measure == "start-up":
        show_start_up(["bare", *options.tools], options.rounds)
    else:
        show_memory(["bare", *options.tools], options.steps)


if __name__ == "__main__":
    main()
