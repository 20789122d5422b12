"""Stanch finds who holds the memory that a PyTorch job leaks. Start a job with `stanch run -- python train.py`."""

import os
import sys

__all__ = ["get_include", "step"]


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
