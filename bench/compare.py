"""Times each workload bare, under Stanch and under memray. The runs take turns, so that drift hits all alike."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

WORKLOADS = {"tiny_ops": 2000, "transformer": 100}
TOOLS = {
    "bare": [],
    "stanch": ["-m", "stanch", "run", "--", sys.executable],
    "memray": ["-m", "memray", "run", "--quiet", "--output", "memray.bin"],
}


def seconds_per_step(tool: str, workload: str) -> float:
    script = Path(__file__).resolve().parent / "workloads" / f"{workload}.py"
    command = [sys.executable, *TOOLS[tool], str(script), "--steps", str(WORKLOADS[workload])]
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{workload} failed under {tool}:\n{result.stderr}")
    words = result.stdout.split()
    return float(words[words.index("wall_s_per_step") + 1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    print(f"{'workload':12} {'tool':7} {'ms a step':>9} {'times bare':>10}  range over {rounds} rounds")
    for workload in WORKLOADS:
        results = [{tool: seconds_per_step(tool, workload) for tool in TOOLS} for _ in range(rounds)]
        for tool in TOOLS:
            milliseconds = 1000 * statistics.median(result[tool] for result in results)
            ratios = [result[tool] / result["bare"] for result in results]
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            print(f"{workload:12} {tool:7} {milliseconds:9.3f} {statistics.median(ratios):10.2f}  {spread}", flush=True)


if __name__ == "__main__":
    main()
