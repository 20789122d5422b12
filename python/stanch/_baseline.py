"""The leaks that a project has when it adopts the gate: each cause, with the tests that show it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

Baseline = dict[str, dict[str, Any]]


def read(path: Path) -> Baseline:
    """Raises OSError or ValueError."""
    try:
        leaks = json.loads(path.read_bytes())["leaks"]
        return {leak["cause"]: {**leak, "tests": set(leak["tests"])} for leak in leaks}
    except (KeyError, TypeError):
        raise ValueError("it is not a baseline that --stanch-update-baseline wrote") from None


def write(path: Path, baseline: Baseline) -> None:
    leaks = [{**baseline[cause], "tests": sorted(baseline[cause]["tests"])} for cause in sorted(baseline)]
    path.write_text(json.dumps({"schema": 1, "leaks": leaks}, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def updated(baseline: Baseline, findings_of: dict[str, list[dict[str, Any]]]) -> Baseline:
    """`findings_of` has the tests that were judged. What the baseline says of any other stays."""
    result = {cause: {**leak, "tests": leak["tests"] - findings_of.keys()} for cause, leak in baseline.items()}
    for test, findings in findings_of.items():
        for finding in findings:
            path = " > ".join(hop["via"] or hop["object"].partition(" (")[0] for hop in finding["path"])
            new = {"cause": finding["cause"], "kind": finding["kind"], "path": path, "tests": set()}
            result.setdefault(finding["cause"], new)["tests"].add(test)
    return {cause: leak for cause, leak in result.items() if leak["tests"]}
