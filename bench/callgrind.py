"""Counts a job's instructions between its calls of counter.c, in all its threads and in no other process."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tools import HERE


@dataclass
class Counter:
    folder: Path

    @property
    def prefix(self) -> list[str]:
        """The words that stand before the job's command."""
        callgrind = ["valgrind", "--tool=callgrind", "--instr-atstart=no", f"--callgrind-out-file={self.folder}/%p"]
        # Valgrind's own memory grows once it counts, and Stanch would audit that. gauges.py has the cost of audits.
        callgrind += ["--toggle-collect=balance_locked", "--collect-atstart=yes"]
        return ["env", f"BENCH_COUNTER={self.folder}/counter.so", *callgrind, "--trace-children=yes"]

    def total(self, pid: int) -> int:
        """The process must have ended."""
        return int(re.findall(rb"^totals: (\d+)", (self.folder / str(pid)).read_bytes(), re.MULTILINE)[0])


@contextmanager
def counting() -> Iterator[Counter]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["cc", "-shared", "-fPIC", "-o", f"{folder}/counter.so", HERE / "counter.c"], check=True)
        yield Counter(Path(folder))
