"""measured.py SCRIPT...: runs a script, and then writes its peak resident KiB and its seconds to measured.txt."""

import runpy
import sys
import time
from pathlib import Path

import torch  # noqa: F401

sys.argv.pop(0)
sys.path[0] = str(Path(sys.argv[0]).parent)
start = time.perf_counter()
runpy.run_path(sys.argv[0], run_name="__main__")
seconds = time.perf_counter() - start
peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
Path("measured.txt").write_text(f"{peak} {seconds}")
