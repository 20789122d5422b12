"""What a user waits for: a job's first steps, a server's requests, and whole runs with their start-up and report."""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from statistics import median

from tools import ENVIRONMENT, HERE, TOOLS, start

FIRST_STEPS = 100
REQUESTS = 5000


def first_steps(tool: str) -> float:
    with start(tool, "pure_python") as job:
        return job.ask("time", FIRST_STEPS) * FIRST_STEPS


def get(connection: HTTPConnection, path: str) -> bytes:
    connection.request("GET", path)
    return connection.getresponse().read()


def requests(tool: str) -> float:
    """The server's CPU time for the second half of them."""
    command = [*TOOLS[tool], str(HERE / "workloads" / "server.py")]
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=pipe, stderr=nothing, text=True) as server,
    ):
        assert server.stdout
        port = next(int(line.split()[1]) for line in server.stdout if line.startswith("port "))
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            readings = []
            for _ in range(2):
                for user in range(REQUESTS):
                    get(connection, f"/embed/user{user}")
                readings.append(float(get(connection, "/cpu")))
            get(connection, "/stop")
        server.communicate()
    return readings[1] - readings[0]


def whole_run(tool: str, steps: int, health: str) -> float:
    command = [*TOOLS[tool], str(HERE / "workloads" / "fine_tune.py"), str(steps), health]
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, check=True)
        return time.perf_counter() - began


def main() -> None:
    others = [tool for tool in TOOLS if tool != "bare"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", nargs="+", choices=others, default=others)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=1100, help="of the fine-tune, which then takes about a minute")
    options = parser.parse_args()
    measures: dict[str, Callable[[str], float]] = {
        f"pure_python, first {FIRST_STEPS} steps": first_steps,
        f"server, {REQUESTS:,} requests": requests,
        "fine-tune, healthy": partial(whole_run, steps=options.steps, health="healthy"),
        "fine-tune, leaking": partial(whole_run, steps=options.steps, health="leaking"),
    }
    tools = ["bare", *options.tools]
    print(f"{'run':30} {'tool':10} {'seconds':>8} {'times bare':>10}  range of {options.rounds} rounds")
    for name, measure in measures.items():
        rounds = [{tool: measure(tool) for tool in tools} for _ in range(options.rounds)]
        for tool in tools:
            ratios = [each[tool] / each["bare"] for each in rounds]
            figures = f"{median(each[tool] for each in rounds):8.2f} {median(ratios):10.2f}"
            print(f"{name:30} {tool:10} {figures}  {min(ratios):.2f} to {max(ratios):.2f}", flush=True)


if __name__ == "__main__":
    main()
