"""The tools that are compared, and a job that runs a workload's steps under one of them on request."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import stanch

HERE = Path(__file__).resolve().parent
# The words that stand before Python's own arguments.
TOOLS = {
    "bare": [sys.executable],
    "stanch": [sys.executable, "-m", "stanch", "run", "--", sys.executable],
    "peak": [sys.executable, "-m", "stanch", "run", "--peak", "--", sys.executable],
    # The least that a hook can cost: the preloaded library with no agent, which passes each call straight on.
    "forward": ["env", f"LD_PRELOAD={Path(stanch.__file__).with_name('libstanch_preload.so')}", sys.executable],
    "memray": [sys.executable, "-m", "memray", "run", "--quiet", "--output", "memray.bin"],
    "heaptrack": ["heaptrack", "--output", "heaptrack", sys.executable],
}
ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}


@dataclass
class Job:
    process: subprocess.Popen[str]
    folder: Path

    def ask(self, request: str, steps: int = 0) -> float:
        """See driver.py for the requests."""
        assert self.process.stdin and self.process.stdout
        print(request, steps, file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith("answer "):
                return float(line.split()[1])
        raise RuntimeError(f"{self.process.args!r} ended early:\n{(self.folder / 'stderr').read_text()}")

    def finish(self) -> int:
        """Returns the bytes that the tool wrote."""
        self.process.communicate()
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file() and path.name != "stderr")


@contextmanager
def start(tool: str, workload: str, under: Sequence[str] = ()) -> Iterator[Job]:
    command = [*under, *TOOLS[tool], str(HERE / "driver.py"), str(HERE / "workloads" / f"{workload}.py")]
    pipe = subprocess.PIPE
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        errors = stack.enter_context(open(Path(folder) / "stderr", "w"))
        job = stack.enter_context(
            subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdin=pipe, stdout=pipe, stderr=errors, text=True)
        )
        yield Job(job, Path(folder))
        if job.returncode is None:
            job.communicate()
