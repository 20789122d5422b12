"""The share of a job's time that goes into reading the kernel's figures, by the agent's own account in the record."""

from __future__ import annotations

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

from tools import ENVIRONMENT, TOOLS

JOB = """
import mmap, os, resource, time
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
{set_up}
end = time.monotonic() + {seconds}
while time.monotonic() < end:
    batch = bytearray(1 << 20)
    total = sum(batch)
"""
# Each is one call, so that all the readings are of the job's steps, and none of a loop that sets them up.
SET_UPS = {
    "plain": "",
    "60,000 mappings": "kept = list(map(mmap.mmap, [-1] * 60_000, [4096] * 60_000))",
    "10,000 descriptors": "kept = list(map(os.dup, [1] * 10_000))",
}


def seconds_in_gauges(set_up: str, seconds: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        job = JOB.format(set_up=set_up, seconds=seconds)
        subprocess.run([*TOOLS["stanch"], "-c", job], cwd=folder, env=ENVIRONMENT, capture_output=True, check=True)
        (timeline,) = Path(folder).rglob("*.timeline")
        return int(re.findall(rb"(\d+) us\0", timeline.read_bytes())[-1]) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    seconds = parser.parse_args().seconds
    for name, set_up in SET_UPS.items():
        spent = seconds_in_gauges(set_up, seconds)
        print(f"{name:20} {spent * 1000:6.0f} ms {spent / seconds:8.3%}", flush=True)


if __name__ == "__main__":
    main()
