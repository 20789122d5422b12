"""Knows a cycle again that an earlier test has failed for, which spares a snapshot and nine traced runs."""

from __future__ import annotations

from gc import get_objects
from os import fsencode
from typing import Callable

from ._results import Finding
from ._session import agent


def lines_of(cycle: Finding) -> set[tuple[bytes, int]]:
    """Where its members were made."""
    places = (hop.get("made_at") for hop in cycle.path[: cycle["cycle"]["hops"]])
    return {(fsencode(place["file"]), place["line"]) for place in places if place and place["file"]}


class KnownCycles:
    """A growing container is not known by its lines, since one helper may make the items of many."""

    def __init__(self) -> None:
        self.by_fingerprint: dict[str, Finding] = {}

    def add(self, leak: Finding, test: str) -> None:
        if leak.kind != "unbreakable-cycle" or not leak.proved or "cycle" not in leak or len(lines_of(leak)) < 2:
            return
        heading = f"leak[{leak.kind}]: each run keeps objects from all the lines of a known cycle"
        text = f"{heading}\n\nThis diagnosis, with its figures, is that of {test}:\n\n{leak}"
        self.by_fingerprint.setdefault(leak.fingerprint, Finding({**leak, "diagnosed_in": test}, text))

    def made_by(self, run: Callable[[], bool]) -> list[Finding]:
        """Those of which every line gains blocks in each of two runs, and makes nothing that an older object leads to.

        `run` collects after it, and returns whether the run before it can stand for one of the two. It needs a session
        that counts, with the older objects frozen.
        """
        cycles = list(self.by_fingerprint.values())
        if not cycles:
            return []
        lines = {line for cycle in cycles for line in lines_of(cycle)}
        agent.count_by_line(True)
        try:
            blocks = {line: agent.blocks_made_at(*line) for line in lines}
            for _ in range(2):
                is_second = run()
                before, blocks = blocks, {line: agent.blocks_made_at(*line) for line in lines}
                cycles = [cycle for cycle in cycles if all(blocks[line] > before[line] for line in lines_of(cycle))]
                if not cycles:
                    return []
                if is_second:
                    break
        finally:
            agent.count_by_line(False)
        held = agent.held_among(get_objects())
        return [cycle for cycle in cycles if not any(agent.blocks_made_at(*line, held) for line in lines_of(cycle))]
