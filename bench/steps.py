"""The cost of a step under each tool, in time and in instructions.

For time, the jobs are alive at once and take turns at a few steps each, so that the machine's drift hits all alike.
A second bare job shows how far two equal processes differ.
"""

from __future__ import annotations

import argparse
import os
import random
import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from callgrind import counting
from tools import TOOLS, Job, start

STEPS_PER_TURN = {"tiny_ops": 25, "transformer": 1, "pure_python": 100, "two_threads": 1, "flat_loop": 3}
# Stanch tracks Python's small objects too, in the first steps and again in the first turns of the driver's own loop.
WARM_UP_TURNS = 56
WARM_UP_STEPS = {"tiny_ops": 10, "transformer": 1, "pure_python": 60, "two_threads": 1, "flat_loop": 1}
# Enough for several looks at the trend, of which a few steps may have none or two.
COUNTED_STEPS = {**STEPS_PER_TURN, "tiny_ops": 500, "pure_python": 1000, "two_threads": 25}
OURS = ("stanch", "peak")
CONTROL = "bare again"


def warm_up(job: Job, workload: str, past_window: bool) -> None:
    for _ in range(WARM_UP_TURNS if past_window else 2):
        job.ask("time", WARM_UP_STEPS[workload])


def take_turns(workload: str, tools: list[str], rounds: int) -> list[dict[str, float]]:
    with ExitStack() as stack:
        jobs = {tool: stack.enter_context(start(tool.split()[0], workload)) for tool in tools}
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda tool: warm_up(jobs[tool], workload, tool in OURS), tools))
        orders = [random.Random(seed).sample(tools, len(tools)) for seed in range(rounds)]
        return [{tool: jobs[tool].ask("time", STEPS_PER_TURN[workload]) for tool in order} for order in orders]


def count_instructions(workload: str, tool: str) -> float:
    with counting() as counter:
        with start(tool, workload, counter.prefix) as job:
            # A step of the transformer takes half a minute here, so it is counted with the window open.
            warm_up(job, workload, tool in OURS and workload != "transformer")
            pid = int(job.ask("count", COUNTED_STEPS[workload]))
        return counter.total(pid) / COUNTED_STEPS[workload]


def show_times(workloads: list[str], tools: list[str], sets: int, rounds: int) -> None:
    print(f"{'workload':12} {'tool':10} {'ms a step':>9} {'times bare':>10}  quartiles of {sets} x {rounds} rounds")
    tools = [tools[0], CONTROL, *tools[1:]]
    for workload in workloads:
        turns = [turn for _ in range(sets) for turn in take_turns(workload, tools, rounds)]
        for tool in tools:
            milliseconds = 1000 * statistics.median(turn[tool] for turn in turns)
            low, median, high = statistics.quantiles(turn[tool] / turn["bare"] for turn in turns)
            print(f"{workload:12} {tool:10} {milliseconds:9.3f} {median:10.3f}  {low:.2f} to {high:.2f}", flush=True)


def show_instructions(workloads: list[str], tools: list[str]) -> None:
    print(f"{'workload':12} {'tool':10} {'instructions a step':>19} {'times bare':>10}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        counts = {(work, tool): pool.submit(count_instructions, work, tool) for work in workloads for tool in tools}
        for (workload, tool), count in counts.items():
            ratio = count.result() / counts[workload, "bare"].result()
            print(f"{workload:12} {tool:10} {count.result():19,.0f} {ratio:10.3f}", flush=True)


def main() -> None:
    others = [tool for tool in TOOLS if tool != "bare"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["time", "instructions"])
    parser.add_argument("--workloads", nargs="+", choices=STEPS_PER_TURN, default=list(STEPS_PER_TURN))
    parser.add_argument("--tools", nargs="+", choices=others, default=others)
    parser.add_argument("--sets", type=int, default=3, help="of fresh processes")
    parser.add_argument("--rounds", type=int, default=60)
    options = parser.parse_args()
    if options.measure == "time":
        show_times(options.workloads, ["bare", *options.tools], options.sets, options.rounds)
    else:
        # heaptrack takes itself out of LD_PRELOAD in valgrind's launcher, and then tracks nothing.
        show_instructions(options.workloads, ["bare", *(tool for tool in options.tools if tool != "heaptrack")])


if __name__ == "__main__":
    main()
