"""Measures what a snapshot and its diagnosis cost: beside gc.collect(), beside os.fork(), and at ten times the size.

Times are CPU times unless a row says otherwise. The largest job needs about 6 GiB of memory.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import stanch

JOB = Path(__file__).resolve().parent / "workloads" / "leaking_heaps.py"
# The launcher would add the start of a Python to each diagnosis.
STANCH = Path(stanch.__file__).with_name("_stanch")
FINDINGS = {"model": ("growth", "kept"), "objects": ("growth", "kept"), "history": ("graph-chain", "total")}
MIB = 1 << 20


@dataclass
class Run:
    job: dict[str, Any]
    diagnoses: list[dict[str, float]]

    def snapshot(self, figure: str) -> float:
        return median(float(snapshot[figure]) for snapshot in self.job["snapshots"])

    def diagnosis(self, figure: str) -> float:
        return median(diagnosis[figure] for diagnosis in self.diagnoses)


def diagnose(kind: str, folder: Path) -> dict[str, float]:
    """Figures count only if the finding is the right one."""
    for stored in folder.glob("*/*.findings"):
        stored.unlink()
    report = folder / "again.json"
    command = ["stanch", "report", "--format", "json", "--output", str(report), str(folder)]
    _, status, usage = os.wait4(os.posix_spawn(STANCH, command, os.environ), 0)
    findings = [] if status else json.loads(report.read_text())["findings"]
    sort, holder = FINDINGS[kind]
    if [found["kind"] for found in findings] != [sort] or holder not in [hop["via"] for hop in findings[0]["path"]]:
        sys.exit(f"{kind}: expected one {sort} through {holder}, and got {findings}")
    return {"seconds": usage.ru_utime + usage.ru_stime, "user": usage.ru_utime, "bytes": usage.ru_maxrss * 1024}


def run(kind: str, size: int, diagnoses: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "stanch", "run", "-o", folder, "--", sys.executable, str(JOB), kind, str(size)]
        job = subprocess.run(command, env={**os.environ, "OMP_NUM_THREADS": "1"}, capture_output=True, text=True)
        if job.returncode:
            sys.exit(job.stderr)
        return Run(json.loads(job.stdout), [diagnose(kind, Path(folder)) for _ in range(diagnoses)])


def show_model() -> None:
    model = run("model", 0, diagnoses=5)
    job = model.job
    snapshot, diagnosis = model.snapshot("seconds"), model.diagnosis("seconds")
    long_run = job["steps"] * job["model_step"]
    all_snapshots = job["setup_snapshots"] + sum(each["seconds"] + each["pause_cpu"] for each in job["snapshots"])
    rows = [
        ("snapshot", snapshot, "gc.collect()", job["collection"]),
        ("diagnosis", diagnosis, "gc.collect()", job["collection"]),
        ("both", snapshot + diagnosis, "gc.collect()", job["collection"]),
        ("pause", model.snapshot("pause_cpu"), "os.fork()", model.snapshot("fork_cpu")),
        ("pause, wall time", model.snapshot("pause_wall"), "os.fork()", model.snapshot("fork_wall")),
        (f"all snapshots of {job['steps']:,} steps", all_snapshots, "as many model steps", long_run),
    ]
    print(f"{'torch and transformers':30} {'seconds':>8}  {'against':20} {'seconds':>8} {'times':>8}")
    for name, seconds, rival, its_seconds in rows:
        print(f"{name:30} {seconds:8.3f}  {rival:20} {its_seconds:8.3f} {seconds / its_seconds:8.3g}", flush=True)


def show_scale(kind: str, size: int) -> None:
    """The small runs lie on both sides of the large one, so that the machine's drift hits both sizes."""
    small = [run(kind, size // 10, diagnoses=2)]
    large = run(kind, size, diagnoses=1)
    small.append(run(kind, size // 10, diagnoses=2))
    print(f"\n{kind:32} {size // 10:10,} {size:10,} {'times':>8}")
    for phase, measure in {"snapshot": Run.snapshot, "diagnosis": Run.diagnosis}.items():
        for figure, unit, scale in (
            ("seconds", "seconds", 1),
            ("user", "seconds in user mode", 1),
            ("bytes", "MiB", MIB),
        ):
            low, high = median(measure(each, figure) for each in small) / scale, measure(large, figure) / scale
            print(f"{f'{phase}, {unit}':32} {low:10.2f} {high:10.2f} {high / low:8.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=FINDINGS)
    parser.add_argument("--size", type=int, default=5_000_000, help="the larger count of objects and of nodes")
    options = parser.parse_args()
    for kind in [options.only] if options.only else FINDINGS:
        if kind == "model":
            show_model()
        else:
            show_scale(kind, options.size)


if __name__ == "__main__":
    main()
