"""Checks PyTorch's op_db, module_db and optim_db, and its hand-written bindings, for leaks, and lists the causes.

Each entry gets a process of its own, since wrong arguments crash some. Its results go to a file, and a later run skips
the entries that have one. Exits 1 if a check was inconclusive.
"""

from __future__ import annotations

import argparse
import fnmatch
import json
import multiprocessing
import os
import resource
import signal
import sys
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import bindings
import torch
import torch._dynamo
from subjects import Case, subjects

import stanch

SECONDS_FOR_A_CASE = 120
# A wrong argument may be taken for a size.
MOST_BYTES = 16 << 30


def examine(cases: Iterator[Case], path: Path) -> None:
    """A case is written down before it runs, so that a crash has a name."""
    os.chdir(path.parent)
    # This makes the pool of threads anew after the fork. Autograd's threads would race to do so, and abort.
    torch.set_num_threads(1)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    with open(path.with_suffix(".log"), "w") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
        os.dup2(log.fileno(), sys.stderr.fileno())
    results: dict[str, Any] = {"its samples": {"verdict": "crashed"}}
    path.write_text(json.dumps(results))
    del results["its samples"]
    for name, function in cases:
        path.write_text(json.dumps({**results, name: {"verdict": "crashed with no Stanch"}}))
        signal.alarm(SECONDS_FOR_A_CASE)
        # What the first call compiles or imports need not be traced.
        ran_through = function() > 0
        path.write_text(json.dumps({**results, name: {"verdict": "crashed"}}))
        report = stanch.check(function)
        causes = {finding.fingerprint: str(finding) for finding in report.findings}
        if report.verdict == "inconclusive":
            causes = {"inconclusive": str(report)}
        results[name] = {"verdict": report.verdict, "causes": causes, "ran_through": ran_through}
    path.write_text(json.dumps(results))


def run_all(work: dict[Path, Iterator[Case]], jobs: int) -> None:
    running: list[Any] = []
    for path, cases in work.items():
        if len(running) == jobs:
            ended = wait([process.sentinel for process in running])
            running = [process for process in running if process.sentinel not in ended]
        running.append(multiprocessing.get_context("fork").Process(target=examine, args=(cases, path)))
        running[-1].start()
    for process in running:
        process.join()


def summarise(paths: list[Path]) -> Counter[str]:
    verdicts: Counter[str] = Counter()
    checks: Counter[str] = Counter()
    ran_through: Counter[str] = Counter()
    texts: dict[str, str] = {}
    places: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        for name, result in json.loads(path.read_text()).items():
            verdicts[result["verdict"]] += 1
            checks[name] += 1
            ran_through[name] += result.get("ran_through", False)
            for cause, text in result.get("causes", {result["verdict"]: "or it did not end in time"}).items():
                texts.setdefault(cause, text)
                places[cause].append(f"{path.stem} ({name})")
    for cause, where in places.items():
        print(f"==== {cause}, in {len(where)} checks: {', '.join(where[:8])}\n\n{texts[cause]}\n")
    for name, count in checks.items():
        print(f"{name}: {count} checks, {count - ran_through[name]} of them only of calls that raise")
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of the entries to check, such as 'op_db.linalg.*'")
    parser.add_argument("--into", type=Path, default=Path("build/hunt") / torch.__version__, metavar="FOLDER")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes the longest")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    options.into.mkdir(parents=True, exist_ok=True)
    chosen = {
        options.into.resolve() / f"{name}.json": cases(not options.no_compile)
        for name, cases in {**subjects(), **bindings.subjects()}.items()
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in options.patterns)
    }
    if not chosen:
        parser.error("no entry has such a name")
    began = time.monotonic()
    # The children inherit what these two set up. After a backward pass here, autograd would refuse to work there.
    torch.compile(lambda x: x.sin(), backend="aot_eager")(torch.ones(2))
    stanch.check(list)
    run_all({path: cases for path, cases in chosen.items() if not path.exists()}, options.jobs)
    verdicts = summarise(list(chosen))
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    print(f"PyTorch {torch.__version__}: {len(chosen)} entries, {counts}, in {time.monotonic() - began:.0f} s")
    return int(verdicts["inconclusive"] > 0)


if __name__ == "__main__":
    sys.exit(main())
