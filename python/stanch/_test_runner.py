"""Tells what pytest makes and keeps for itself from what a test does. It does not import pytest."""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from functools import partial
from gc import get_objects
from types import FunctionType, MethodType
from typing import Any

from ._results import Finding

# A module of each package, such as a user's own package of that name would not have.
RUNNERS = f"_pytest pytest pluggy xdist.plugin execnet.gateway_base coverage.control pytest_cov.plugin {__name__}"
RUNNER_FRAME = re.compile(r"running function (pytest_|_?main$|wrap_session|_multicall|_hookexec)")
STANDARD_FILE = re.compile(r"^<frozen |/lib(64)?/python3\.\d+/(?!site-packages|dist-packages)")


def file_of(module: str) -> str:
    return getattr(sys.modules.get(module), "__file__", None) or ""


def is_runner_file(file: str) -> bool:
    homes = filter(None, map(file_of, RUNNERS.split()))
    folders = tuple(os.path.dirname(os.path.realpath(home)) + os.sep for home in homes)
    return bool(file) and os.path.realpath(file).startswith(folders)


def is_pytests_own(finding: Finding) -> bool:
    """A fixture's value is kept by pytest, and what grows in it is the test's doing."""
    if finding.kind == "open-scope" or any(hop.via == "cached_result" for hop in finding.path):
        return False
    if (
        any(hop.object == "FixtureDef" and hop.via == "_finalizers" for hop in finding.path)
        and not finding.allocated_at
    ):
        return True
    root = finding.path[0].object if finding.kind == "growth" and finding.path else ""
    # What Hypothesis draws may be leaked by the test, so only what its own modules hold is passed over.
    if (
        root.startswith("module hypothesis.")
        or RUNNER_FRAME.match(root)
        or is_runner_file(file_of(root.partition("module ")[2]))
    ):
        return True
    files = (place.file for place in finding.allocated_at if place.file and not STANDARD_FILE.search(place.file))
    return is_runner_file(next(files, ""))


def defining_file(thing: Any) -> str:
    """That of a callable's code, or else of the class."""
    if type(thing) is partial:
        return defining_file(thing.func)
    if type(thing) is MethodType:
        return defining_file(thing.__func__)
    if type(thing) is FunctionType:
        return thing.__code__.co_filename
    return file_of(str(getattr(type(thing), "__module__", "")))


def count_callbacks() -> int:
    """The callables that are not frozen, and whose code is neither Python's nor the runner's."""
    files = Counter(map(defining_file, filter(callable, get_objects())))
    return sum(
        count for file, count in files.items() if file and not (STANDARD_FILE.search(file) or is_runner_file(file))
    )
