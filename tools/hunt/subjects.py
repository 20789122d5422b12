"""Turns each entry of PyTorch's op_db, module_db and optim_db into functions to check."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.common_optimizers import optim_db
from ways import WAYS, Arguments, Function, Way, backward, differentiable, forward, fresh

Case = tuple[str, Callable[[], int]]
Call = tuple[Function, Arguments]
MOST_SAMPLES = 4


def spread(items: Iterable[Any], most: int = MOST_SAMPLES) -> list[Any]:
    """The last comes first, since the first samples are often empty."""
    backwards = list(items)[::-1]
    return backwards[:: -(-len(backwards) // most) or 1]


def attempt(way: Way, calls: Sequence[Call]) -> int:
    """Returns how many succeeded. Many operators refuse a way, and that path is worth checking too."""
    succeeded = 0
    for function, arguments in calls:
        with contextlib.suppress(Exception):
            way(function, fresh(arguments))
            succeeded += 1
    return succeeded


def compiled(function: Function, arguments: Arguments, way: Way) -> Iterator[Case]:
    """A compilation that fails would be tried again in each call."""
    calls = [(torch.compile(lambda *each, **named: function(*each, **named), backend="aot_eager"), arguments)]
    if attempt(way, calls):
        yield "compile", partial(attempt, way, calls)


def in_every_way(calls: Sequence[Call], compiles: bool) -> Iterator[Case]:
    for name, way in WAYS.items():
        yield name, partial(attempt, way, calls)
    if compiles and calls:
        yield from compiled(*calls[0], backward if differentiable(calls[0][1]) else forward)


def operator_cases(op: Any, compiles: bool) -> Iterator[Case]:
    def call_of(sample: Any) -> Call:
        return op, ((sample.input, *sample.args), sample.kwargs)

    dtypes = op.supported_dtypes("cpu")
    dtype = torch.float32 if torch.float32 in dtypes else min(dtypes, key=str, default=None)
    if dtype:
        has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
        samples = spread(op.sample_inputs("cpu", dtype, requires_grad=has_gradient))
        yield from in_every_way([call_of(sample) for sample in samples], compiles)
    if op.error_inputs_func:
        yield "error inputs", partial(attempt, forward, [call_of(each.sample_input) for each in op.error_inputs("cpu")])


def module_cases(info: Any, compiles: bool) -> Iterator[Case]:
    def build(sample: Any) -> Any:
        return info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs)

    def inputs_of(sample: Any) -> Arguments:
        given = sample.forward_input
        return (tuple(given.args), given.kwargs) if given else ((), {})

    def anew(sample: Any) -> Call:
        return lambda *each, **named: copy.deepcopy(build(sample))(*each, **named), inputs_of(sample)

    options = {"device": "cpu", "dtype": torch.float32, "requires_grad": True, "training": True}
    samples = spread(info.module_inputs_func(info, **options))
    yield from in_every_way([(build(sample), inputs_of(sample)) for sample in samples], compiles)
    yield "made anew", partial(attempt, backward, [anew(sample) for sample in samples])
    if info.module_error_inputs_func:
        errors = [anew(each.module_error_input) for each in info.module_error_inputs_func(info, **options)]
        yield "error inputs", partial(attempt, forward, errors)


def optimizer_cases(info: Any, compiles: bool) -> Iterator[Case]:
    def step(optimizer: Any) -> None:
        def closure() -> Any:
            for weight in optimizer.param_groups[0]["params"]:
                weight.grad = (
                    torch.ones_like(weight).to_sparse() if info.only_supports_sparse_grads else weight.detach()
                )
            return torch.ones(())

        optimizer.step(closure)

    def build(options: dict[str, Any]) -> Any:
        # Its history is bounded, but would take a hundred steps to fill.
        options = {**options, "history_size": 2} if info.optim_cls is torch.optim.LBFGS else options
        return info.optim_cls([torch.nn.Parameter(torch.randn(16, 16))], **options)

    def live_and_die(options: dict[str, Any]) -> None:
        optimizer = build(options)
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        step(optimizer)
        scheduler.step()
        copy.deepcopy(optimizer).load_state_dict(optimizer.state_dict())

    def refuse(given: Any) -> None:
        step(info.optim_cls(given.params, **given.kwargs))

    choices = [each.kwargs for each in info.optim_inputs_func(device="cpu")]
    yield "step", partial(attempt, forward, [(partial(step, build(options)), ((), {})) for options in choices])
    yield "made anew", partial(attempt, forward, [(partial(live_and_die, options), ((), {})) for options in choices])
    if info.optim_error_inputs_func:
        errors = info.optim_error_inputs_func(device="cpu", dtype=torch.float32)
        calls: list[Call] = [(partial(refuse, each.optimizer_error_input), ((), {})) for each in errors]
        yield "error inputs", partial(attempt, forward, calls)
    if compiles:
        yield from compiled(partial(step, build(choices[0])), ((), {}), forward)


def subjects() -> dict[str, Callable[[bool], Iterator[Case]]]:
    """Each takes whether to try torch.compile too."""
    return {
        **{f"optim_db.{info.name}": partial(optimizer_cases, info) for info in optim_db},
        **{f"module_db.{info.name}": partial(module_cases, info) for info in module_db},
        **{f"op_db.{op.name}.{op.variant_test_name}".rstrip("."): partial(operator_cases, op) for op in op_db},
    }
