"""The magics that `%load_ext stanch` adds to IPython and Jupyter."""

from __future__ import annotations

import sys
from typing import Any

from ._api import explain, watch
from ._results import Answer


def register(shell: Any) -> None:
    usage_error = sys.modules["IPython.core.error"].UsageError

    def stanch(line: str, cell: str) -> None:
        """Run the cell under stanch.watch(), and show the report."""
        if line.strip():
            raise usage_error(f"%%stanch takes no arguments, but got {line.strip()!r}")
        # The blank line stands for that of the magic, so that lines keep their numbers.
        code = compile_cell(shell, "\n" + shell.transform_cell(cell))
        watched = watch()
        try:
            with watched:
                exec(code, shell.user_global_ns, shell.user_ns)
        finally:
            if watched._report is not None:
                sys.modules["IPython.display"].display(watched.report)

    def why(line: str) -> Answer:
        """Say what keeps the value of an expression alive, as stanch.why() does."""
        if not line.strip():
            raise usage_error("%why takes an expression, such as `%why model`")
        return explain([shell.ev(line), False])

    shell.register_magic_function(stanch, "cell")
    shell.register_magic_function(why, "line")


def compile_cell(shell: Any, source: str) -> Any:
    """The shell may or may not have counted the running cell yet, and its newest entry has the number."""
    number = max(shell.compile._filename_map.values(), default=shell.execution_count)
    return shell.compile(source, shell.compile.cache(source, number), "exec")
