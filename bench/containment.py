"""Prints the table of docs/figures.md: each cycle case for 2,000 steps, unaided and under --contain.

Arguments are names of cases, or ENVIRONMENT=PYTHON for a case's old release, such as torch-2.4.1=env/bin/python.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

TESTS = Path(__file__).resolve().parents[1] / "tests"
STEPS = 2000


class Run(NamedTuple):
    mebibytes: float
    seconds: float
    output: str


def run(python: str, case: Path, steps: int, *, contain: bool) -> Run:
    stanch = [python, "-m", "stanch", "run", "--contain", "--"] if contain else []
    command = [*stanch, python, str(TESTS / "programs" / "measured.py"), str(case), "--steps", str(steps)]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True)
        peak, seconds = Path(folder, "measured.txt").read_text().split()
    return Run(int(peak) / 1024, float(seconds), done.stdout)


def main() -> None:
    pythons = {"current": sys.executable} | dict(word.split("=") for word in sys.argv[1:] if "=" in word)
    names = [word for word in sys.argv[1:] if "=" not in word]
    print("| Case | Kind | MiB gained, unaided | contained | ms a step, unaided | contained | Same output |")
    print("|---" * 7 + "|")
    for path in sorted((TESTS / "cases").glob("*.json")):
        truth = json.loads(path.read_text())
        python = pythons.get(truth["env"])
        if "cycle" not in truth["kind"] or truth["ranks"] > 1 or not python or (names and path.stem not in names):
            continue
        case = path.with_suffix(".py")
        short = run(python, case, 30, contain=False)
        runs = [run(python, case, STEPS, contain=contain) for contain in (False, True)]
        gains = [f"{max(long.mebibytes - short.mebibytes, 0):.0f}" for long in runs]
        times = [f"{1000 * long.seconds / STEPS:.2f}" for long in runs]
        same = "yes" if runs[0].output == runs[1].output else "no"
        print(
            "|", " | ".join([f"`{path.stem}`", truth["kind"].partition("-")[0], *gains, *times, same]), "|", flush=True
        )


if __name__ == "__main__":
    main()
