"""Runs Stanch on generated jobs, and lists the seeds on which it is wrong. Exits with 1 if there is one."""

import argparse
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

generate = runpy.run_path(str(Path(__file__).resolve().parents[1] / "tests/support/generated_jobs.py"))["generate"]

OUTCOMES = ("right", "falsely clean", "false alarm", "inconclusive", "wrong holder", "failed")
# Only so that a hang ends.
PATIENCE = 300


def judge(report: dict[str, Any], leaks: bool, holder: str) -> str:
    if report["verdict"] == "inconclusive":
        return "inconclusive"
    if report["verdict"] == "clean":
        return "falsely clean" if leaks else "right"
    if not leaks:
        return "false alarm"
    path = report["findings"][0]["path"]
    return "right" if any(holder in f"{hop['object']} {hop['via']}" for hop in path) else "wrong holder"


def succeeds(command: list[str], folder: Path) -> bool:
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with (folder / "output.txt").open("w") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        return process.wait(PATIENCE) == 0
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return False


def try_seed(seed: int, options: argparse.Namespace) -> str:
    job = generate(seed)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        report = folder / "report.json"
        (folder / "job.py").write_text(job.source)
        command = [options.stanch, "run", "-o", "record", "--json", report.name, "--", options.python, "job.py"]
        ran = succeeds(command, folder) and report.exists()
        outcome = judge(json.loads(report.read_text()), job.leaks, job.holder) if ran else "failed"
        if outcome != "right" and options.keep:
            kept = options.keep / f"seed-{seed}"
            shutil.rmtree(kept, ignore_errors=True)
            shutil.copytree(folder, kept)
    return outcome


def program(name: str) -> str:
    """Its absolute path, since each job runs in its own folder. A link is not followed, which would leave a venv."""
    path = shutil.which(name)
    if not path:
        raise argparse.ArgumentTypeError(f"{name} is not a program")
    return os.path.abspath(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int, help="is tried too")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="how many run at once")
    parser.add_argument("--stanch", type=program, default=str(Path(sys.executable).with_name("stanch")), metavar="PATH")
    parser.add_argument("--python", type=program, default=sys.executable, metavar="PATH")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the job, output and record of each wrong seed")
    options = parser.parse_args()

    seeds = range(options.first, options.last + 1)
    totals: Counter[str] = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for seed, outcome in zip(seeds, pool.map(lambda seed: try_seed(seed, options), seeds)):
            totals[outcome] += 1
            if outcome != "right":
                print(f"seed {seed}: {outcome}: {generate(seed).description}", flush=True)
    print(f"{len(seeds)} seeds: " + ", ".join(f"{totals[outcome]} {outcome}" for outcome in OUTCOMES))
    return int(totals["right"] < len(seeds))


if __name__ == "__main__":
    sys.exit(main())
