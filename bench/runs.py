"""What a user waits for: a job's first steps, a server's requests, and whole runs with their start-up and report."""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from statistics import median

from callgrind import counting
from tools import ENVIRONMENT, HERE, TOOLS, start

FIRST_STEPS = 100
REQUESTS = 5000
COUNTED_REQUESTS = 1000


def first_steps(tool: str) -> float:
    with start(tool, "pure_python") as job:
        return job.ask("time", FIRST_STEPS) * FIRST_STEPS


def get(connection: HTTPConnection, path: str) -> bytes:
    connection.request("GET", path)
    return connection.getresponse().read()


@contextmanager
def serving(tool: str, under: Sequence[str] = ()) -> Iterator[HTTPConnection]:
    """A server that is past its first requests."""
    command = [*under, *TOOLS[tool], str(HERE / "workloads" / "server.py")]
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=pipe, stderr=nothing, text=True) as server,
    ):
        assert server.stdout
        port = next(int(line.split()[1]) for line in server.stdout if line.startswith("port "))
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            embed(connection, REQUESTS)
            yield connection
            get(connection, "/stop")
        server.communicate()


def embed(connection: HTTPConnection, users: int) -> None:
    for user in range(users):
        get(connection, f"/embed/user{user}")


def requests(tool: str) -> float:
    """The server's CPU time."""
    with serving(tool) as connection:
        before = float(get(connection, "/cpu"))
        embed(connection, REQUESTS)
        return float(get(connection, "/cpu")) - before


def count_first_steps(tool: str) -> float:
    with counting() as counter:
        with start(tool, "pure_python", counter.prefix) as job:
            pid = int(job.ask("count", FIRST_STEPS))
        return counter.total(pid)


def count_request(tool: str) -> float:
    with counting() as counter:
        with serving(tool, counter.prefix) as connection:
            get(connection, "/counter/start")
            embed(connection, COUNTED_REQUESTS)
            pid = int(get(connection, "/counter/stop"))
        return counter.total(pid) / COUNTED_REQUESTS


def whole_run(tool: str, steps: int, health: str) -> float:
    command = [*TOOLS[tool], str(HERE / "workloads" / "fine_tune.py"), str(steps), health]
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, check=True)
        return time.perf_counter() - began


def show_times(tools: list[str], rounds: int, steps: int) -> None:
    measures: dict[str, Callable[[str], float]] = {
        f"pure_python, first {FIRST_STEPS} steps": first_steps,
        f"server, {REQUESTS:,} requests": requests,
        "fine-tune, healthy": partial(whole_run, steps=steps, health="healthy"),
        "fine-tune, leaking": partial(whole_run, steps=steps, health="leaking"),
    }
    print(f"{'run':30} {'tool':10} {'seconds':>8} {'times bare':>10}  range of {rounds} rounds")
    for name, measure in measures.items():
        runs = [{tool: measure(tool) for tool in tools} for _ in range(rounds)]
        for tool in tools:
            ratios = [each[tool] / each["bare"] for each in runs]
            figures = f"{median(each[tool] for each in runs):8.2f} {median(ratios):10.2f}"
            print(f"{name:30} {tool:10} {figures}  {min(ratios):.2f} to {max(ratios):.2f}", flush=True)


def show_instructions(tools: list[str]) -> None:
    measures = {f"pure_python, first {FIRST_STEPS} steps": count_first_steps, "server, a request": count_request}
    print(f"{'run':30} {'tool':10} {'instructions':>13} {'times bare':>10}")
    for name, measure in measures.items():
        counts = {tool: measure(tool) for tool in tools}
        for tool, count in counts.items():
            print(f"{name:30} {tool:10} {count:13,.0f} {count / counts['bare']:10.3f}", flush=True)


def main() -> None:
    others = [tool for tool in TOOLS if tool != "bare"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["time", "instructions"], nargs="?", default="time")
    parser.add_argument("--tools", nargs="+", choices=others, default=others)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=1100, help="of the fine-tune, which then takes about a minute")
    options = parser.parse_args()
    if options.measure == "time":
        show_times(["bare", *options.tools], options.rounds, options.steps)
    else:
        # Under valgrind, heaptrack tracks nothing.
        show_instructions(["bare", *(tool for tool in options.tools if tool != "heaptrack")])


if __name__ == "__main__":
    main()
