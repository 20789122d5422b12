"""Stanch finds who holds the memory that a PyTorch job leaks. Start a job with `stanch run -- python train.py`."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._api import Watch, assert_no_leak, check, contain, peak, top, watch, why
    from ._attach import listen
    from ._results import Answer, Finding, Holder, Inconclusive, LeakError, PeakReport, Report
    from ._vetting import LeakCheckMixin

# These are imported on first use, so that a job that only marks its steps imports nothing more.
_HOMES = {
    "_api": ["Watch", "assert_no_leak", "check", "contain", "peak", "top", "watch", "why"],
    "_attach": ["listen"],
    "_results": ["Answer", "Finding", "Holder", "Inconclusive", "LeakError", "PeakReport", "Report"],
    "_vetting": ["LeakCheckMixin"],
}

__all__ = [
    "Answer",
    "Finding",
    "Holder",
    "Inconclusive",
    "LeakCheckMixin",
    "LeakError",
    "PeakReport",
    "Report",
    "Watch",
    "assert_no_leak",
    "check",
    "contain",
    "get_include",
    "listen",
    "peak",
    "step",
    "top",
    "watch",
    "why",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(__import__(f"{__name__}.{home}", fromlist=[name]), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> "list[str]":
        return __all__


def step() -> None:
    """Mark a step of the job, in place of those that Stanch would infer. Does nothing when Stanch is not watching."""
    compiler = sys.modules.get("torch.compiler")
    # torch.compile cannot trace a call into the agent, and with fullgraph=True it would raise.
    if compiler is not None and hasattr(compiler, "is_compiling") and compiler.is_compiling():
        return
    mark = getattr(sys, "_stanch_step", None)
    if mark is not None:
        mark()


def get_include() -> str:
    """The folder that has stanch.h, for a compiler's -I."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")


def load_ipython_extension(shell: object) -> None:
    """Called by `%load_ext stanch`, which adds `%%stanch` and `%why`."""
    from ._notebook import register

    register(shell)
