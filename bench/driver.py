"""Runs a workload's steps as its input asks. Each line is a request and a number of steps, and gets one answer.

time: the seconds per step.  memory: the resident bytes afterwards.  count: the process's id, for callgrind's file.
"""

import ctypes
import os
import runpy
import sys
import time
from pathlib import Path


def main() -> None:
    step = runpy.run_path(sys.argv[1])["build"]()
    for line in sys.stdin:
        request, steps = line.split()
        counter = ctypes.CDLL(os.environ["BENCH_COUNTER"]) if request == "count" else None
        if counter:
            counter.counter_start()
        start = time.perf_counter()
        for _ in range(int(steps)):
            step()
        answer = (time.perf_counter() - start) / max(int(steps), 1)
        if counter:
            counter.counter_stop()
            answer = os.getpid()
        if request == "memory":
            answer = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        print("answer", answer, flush=True)


if __name__ == "__main__":
    main()
