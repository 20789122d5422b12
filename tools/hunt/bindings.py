"""Calls PyTorch's hand-written C functions with new objects of many sorts, most of which they refuse."""

from __future__ import annotations

import contextlib
import itertools
import re
import types
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy
import torch
from torch.testing._internal.common_methods_invocations import op_db

# These end the process, wait, start a device, listen on a socket, or reach files and other processes.
UNSAFE = re.compile(
    "abort|crash|exit|signal|sleep|wait|pid|cuda|xpu|mps|mtia|accelerator|file|save|dump|load|import|export|print|log|"
    "share|dist|rpc|c10d|nccl|gds|setenv|thread|init|itt|nvtx",
    re.IGNORECASE,
)
C_FUNCTIONS = (types.BuiltinFunctionType, types.MethodDescriptorType, types.WrapperDescriptorType)


class Ballast:
    """Makes a lost reference weigh something."""

    def __init__(self) -> None:
        self.weight = bytes(2000)

    def __call__(self, *arguments: Any) -> Any:
        return Ballast()


MAKERS: list[Callable[[], Any]] = [
    Ballast,
    lambda: torch.ones(20, 25, requires_grad=True) * 2,
    lambda: [torch.ones(500), Ballast()],
    lambda: (torch.ones(500), torch.ones(500)),
    lambda: {"name": Ballast()},
    lambda: numpy.ones(500, dtype=">f4"),
    lambda: "name" * 500 + str(id(object())),
    lambda: 1,
]


def call_with_everything(function: Callable[..., Any], make_self: Callable[[], Any] | None) -> int:
    """Returns how many calls succeeded."""
    succeeded = 0
    for makers in [(), *itertools.product(MAKERS), *itertools.product(MAKERS, repeat=2)]:
        with contextlib.suppress(Exception):
            function(*(make() for make in (make_self, *makers) if make))
            succeeded += 1
    return succeeded


def cases(function: Any, make_self: Callable[[], Any] | None, _compiles: bool) -> Iterator[Any]:
    # pybind11 prints the arguments that it refuses, which would take nearly all of the time.
    torch.Tensor.__repr__ = object.__repr__  # type: ignore[method-assign, assignment]
    numpy.set_printoptions(override_repr=object.__repr__)
    yield "any arguments", partial(call_with_everything, function, make_self)


def subjects() -> dict[str, Callable[[bool], Iterator[Any]]]:
    """Operators are left to op_db, since their bindings are generated."""
    bindings: Any = torch._C
    owners: dict[str, tuple[Any, Callable[[], Any] | None]] = {
        "torch": (bindings._VariableFunctions, None),
        "_C": (bindings, None),
        "_C._dynamo.guards": (bindings._dynamo.guards, None),
        "Tensor": (bindings.TensorBase, lambda: torch.ones(20, 25)),
        "UntypedStorage": (bindings.StorageBase, lambda: torch.UntypedStorage(2000)),
        "Generator": (torch.Generator, torch.Generator),
        "Size": (torch.Size, lambda: torch.Size(range(1000, 1100))),
    }
    generated = {op.name for op in op_db} | {
        name.partition("::")[2].partition(".")[0] for name in bindings._dispatch_get_all_op_names()
    }
    return {
        f"bindings.{prefix}.{name}": partial(cases, getattr(owner, name), make_self)
        for prefix, (owner, make_self) in owners.items()
        for name in dir(owner)
        if isinstance(getattr(owner, name), C_FUNCTIONS)
        and name not in generated
        and not hasattr(object, name)
        and not UNSAFE.search(name)
    }
