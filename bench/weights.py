"""Measures what snapshots cost a job whose weights are large and always changing: its peak memory, and its pause.

The peak is the highest sum of anonymous PSS over every process of the run, which counts a shared page once.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

JOB = Path(__file__).resolve().parent / "workloads" / "heavy_weights.py"
MARK = f"WEIGHTS_BENCHMARK_{os.getpid()}"
SNAPSHOTS = 2


def mebibytes_in_use() -> float:
    """Snapshots are nobody's children, so the run's processes are known by their environment."""
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if MARK.encode() in (process / "environ").read_bytes():
                total += int((process / "smaps_rollup").read_text().partition("Pss_Anon:")[2].split()[0])
    return total / 1024


def run(mebibytes: int, watched: bool, samples_memory: bool) -> tuple[float, float]:
    """Returns the peak, and the median of the longest pauses. To read the peak holds the job up."""
    with tempfile.TemporaryDirectory() as folder:
        stanch = [sys.executable, "-m", "stanch", "run", "--fail-on-leak", "-o", folder, "--"] if watched else []
        command = [*stanch, sys.executable, str(JOB), str(mebibytes)]
        environment = {**os.environ, "OMP_NUM_THREADS": "1", MARK: "1"}
        job = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        peak = 0.0
        while samples_memory and job.poll() is None:
            peak = max(peak, mebibytes_in_use())
            time.sleep(0.02)
        out, err = job.communicate()
    if job.returncode != (23 if watched else 0):
        sys.exit(f"the job did not end as it should, with its leak named:\n{err}")
    return peak, median(sorted(json.loads(out))[-SNAPSHOTS:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    bare, watched = (run(options.mebibytes, watches, samples_memory=True)[0] for watches in (False, True))
    print(f"peak with {options.mebibytes} MiB of weights: {bare:.0f} MiB bare, {watched:.0f} MiB watched", flush=True)
    rounds = [[run(size, True, False)[1] for size in (64, options.mebibytes)] for _ in range(options.rounds)]
    small, large = (median(pauses) * 1000 for pauses in zip(*rounds))
    print(f"pause: {small:.1f} ms with 64 MiB of weights, {large:.1f} ms with those, {large / small:.2f} times")


if __name__ == "__main__":
    main()
