"""The ways in which a function is called. Each takes it with its arguments, and drops the result."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.checkpoint import checkpoint

Function = Callable[..., Any]
Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Way = Callable[[Function, Arguments], object]


class Plain(torch.Tensor):
    """Its operators pass through __torch_function__."""


def each_tensor(change: Callable[[torch.Tensor], Any], arguments: Any) -> Any:
    return tree_map_only(torch.Tensor, change, arguments)


def fresh(arguments: Arguments) -> Any:
    """A reference that is lost to a tensor costs nothing unless each call has a new one."""
    return each_tensor(lambda tensor: tensor.detach().clone().requires_grad_(tensor.requires_grad), arguments)


def differentiable(values: Any) -> list[torch.Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor) and value.requires_grad]


def forward(function: Function, arguments: Arguments) -> Any:
    return function(*arguments[0], **arguments[1])


def backward(function: Function, arguments: Arguments) -> None:
    outputs = differentiable(forward(function, arguments))
    torch.autograd.backward(outputs, [torch.ones_like(output) for output in outputs])


def double_backward(function: Function, arguments: Arguments) -> None:
    def gradients() -> Any:
        outputs = differentiable(forward(function, arguments))
        ones = [torch.ones_like(output, requires_grad=True) for output in outputs]
        return torch.autograd.grad(outputs, differentiable(arguments), ones, create_graph=True, allow_unused=True)

    backward(gradients, ((), {}))


def forward_mode(function: Function, arguments: Arguments) -> None:
    def dual(tensor: torch.Tensor) -> Any:
        return forward_ad.make_dual(tensor, torch.ones_like(tensor)) if tensor.requires_grad else tensor

    with forward_ad.dual_level():
        forward(function, each_tensor(dual, arguments))


def vmapped(function: Function, arguments: Arguments) -> None:
    (first, *rest), keywords = arguments
    batch = each_tensor(lambda tensor: torch.stack([tensor, tensor]), first)
    torch.vmap(lambda row: function(row, *rest, **keywords), randomness="different")(batch)


def checkpointed(function: Function, arguments: Arguments) -> None:
    def run(*positional: Any) -> Any:
        return checkpoint(lambda *each: function(*each, **arguments[1]), *positional, use_reentrant=False)

    backward(run, (arguments[0], {}))


def on_subclass(function: Function, arguments: Arguments) -> None:
    backward(function, each_tensor(lambda tensor: tensor.as_subclass(Plain), arguments))


def on_wrapper_subclass(function: Function, arguments: Arguments) -> None:
    def wrap(tensor: torch.Tensor) -> Any:
        return TwoTensor(tensor.detach(), tensor.detach().clone()).requires_grad_(tensor.requires_grad)

    backward(function, each_tensor(wrap, arguments))


def on_masked(function: Function, arguments: Arguments) -> None:
    def mask(tensor: torch.Tensor) -> Any:
        everywhere = torch.ones_like(tensor, dtype=torch.bool)
        return torch.masked.masked_tensor(tensor.detach(), everywhere, requires_grad=tensor.requires_grad)

    backward(function, each_tensor(mask, arguments))


def with_wrong_arguments(function: Function, arguments: Arguments) -> None:
    """Each argument in turn is one that few functions take."""
    positional, keywords = arguments
    for wrong in (torch.ones(2, 7, 3, 1, 2, dtype=torch.bool), [torch.ones(9), str(object())], 2**70 + id(arguments)):
        for place in range(len(positional)):
            with contextlib.suppress(Exception):
                function(*positional[:place], wrong, *positional[place + 1 :], **keywords)
        for name in [*keywords, "out"]:
            with contextlib.suppress(Exception):
                function(*positional, **{**keywords, name: wrong})


WAYS: dict[str, Way] = {
    "forward": forward,
    "backward": backward,
    "double backward": double_backward,
    "forward AD": forward_mode,
    "vmap": vmapped,
    "checkpoint": checkpointed,
    "subclass": on_subclass,
    "wrapper subclass": on_wrapper_subclass,
    "masked": on_masked,
    "wrong arguments": with_wrong_arguments,
}
