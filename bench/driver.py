"""Runs as many steps of a workload as each line of input asks for, and answers with the seconds per step."""

import runpy
import sys
import time


def main() -> None:
    step = runpy.run_path(sys.argv[1])["build"]()
    for line in sys.stdin:
        start = time.perf_counter()
        for _ in range(int(line)):
            step()
        print((time.perf_counter() - start) / int(line), flush=True)


if __name__ == "__main__":
    main()
