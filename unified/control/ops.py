"""The three ops that hold programs. Their bodies touch no variable and capture nothing.

XLA runs them, unless a body has an effect; then the host steps through them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from unified.core.convert import from_host
from unified.core.op import Attrs, Op
from unified.core.program import Program
from unified.core.spec import TensorSpec, spec_of
from unified.core.tensor import Tensor
from unified.graph.lowering import lower
from unified.ops.barrier import lowering_body


class ControlOp(Op):
    """It has as many outputs as its bodies do."""

    def has_effect(self, attrs: Attrs) -> bool:
        return any(x.has_effects for x in attrs if isinstance(x, Program))


def _lowered(body: Program) -> Callable[[Sequence[Any]], list[Any]]:
    return lowering_body()(lower(body))


def _scan(
    *inputs: Any, body: Program, carries: int, sliced: int, length: int, reverse: bool
) -> list[Any]:
    run, fixed = _lowered(body), inputs[carries + sliced :]

    def step(state: list[Any], slices: list[Any]) -> tuple[list[Any], list[Any]]:
        outputs = run([*state, *slices, *fixed])
        return outputs[:carries], outputs[carries:]

    xs = list(inputs[carries : carries + sliced])
    state, ys = jax.lax.scan(step, list(inputs[:carries]), xs, length, reverse)
    return state + ys


class Scan(ControlOp):
    """Inputs: the carries, the tensors to slice, the rest. Outputs: the carries, the stacks."""

    def infer(self, specs: tuple[TensorSpec, ...], attrs: Attrs) -> tuple[TensorSpec, ...]:
        body, carries, _, length, _ = attrs
        ys = [spec_of((length, *y.shape), y.dtype) for y in body.output_specs[carries:]]
        return (*body.output_specs[:carries], *ys)

    def run_on_host(self, context: Any, inputs: Sequence[Tensor], attrs: Attrs) -> list[Tensor]:
        body, carries, sliced, length, reverse = attrs
        state, fixed = inputs[:carries], inputs[carries + sliced :]
        xs = [x.on_host() for x in inputs[carries : carries + sliced]]
        ys = [np.empty((length, *y.shape), y.dtype) for y in body.output_specs[carries:]]
        for i in reversed(range(length)) if reverse else range(length):
            outputs = _step(context, body, [*state, *[from_host(x[i, ...]) for x in xs], *fixed])
            state = outputs[:carries]
            for stack, y in zip(ys, outputs[carries:], strict=True):
                stack[i] = y.on_host()
        return [*_renewed(state), *map(from_host, ys)]


def _cond(*inputs: Any, if_true: Program, if_false: Program) -> list[Any]:
    return jax.lax.cond(inputs[0], _lowered(if_true), _lowered(if_false), list(inputs[1:]))


class Cond(ControlOp):
    """Inputs: the predicate, then what both branches take."""

    def infer(self, specs: tuple[TensorSpec, ...], attrs: Attrs) -> tuple[TensorSpec, ...]:
        return attrs[0].output_specs

    def run_on_host(self, context: Any, inputs: Sequence[Tensor], attrs: Attrs) -> list[Tensor]:
        return _renewed(_step(context, attrs[0 if inputs[0].computed() else 1], inputs[1:]))


def _while(*inputs: Any, body: Program, max_steps: int | None) -> list[Any]:
    run, carries = _lowered(body), len(body.outputs)

    def goes_on(state: list[Any]) -> Any:
        return state[0] if max_steps is None else state[0] & (state[1] < max_steps)

    def step(state: list[Any]) -> list[Any]:
        return run([*state, *inputs[carries:]])

    return jax.lax.while_loop(goes_on, step, list(inputs[:carries]))


class While(ControlOp):
    """Inputs: the carries, then the rest. The first carry says whether to go on, and the second
    counts the steps from 0.
    """

    def infer(self, specs: tuple[TensorSpec, ...], attrs: Attrs) -> tuple[TensorSpec, ...]:
        return attrs[0].output_specs

    def run_on_host(self, context: Any, inputs: Sequence[Tensor], attrs: Attrs) -> list[Tensor]:
        body, max_steps = attrs
        state, fixed = inputs[: len(body.outputs)], inputs[len(body.outputs) :]
        while state[0].computed() and int(state[1].computed()) != max_steps:
            state = _step(context, body, [*state, *fixed])
        return _renewed(state)


def _step(context: Any, body: Program, inputs: Sequence[Tensor]) -> list[Tensor]:
    outputs = _renewed(context.call(body, inputs))
    context.sync()  # a check may be waiting, even if no output is
    return outputs


def _renewed(tensors: Sequence[Tensor]) -> list[Tensor]:
    """An op's outputs are new tensors, even where a body returns its input."""
    return [Tensor(x.spec, x.computed(), None, x.place) for x in tensors]


SCAN = Scan("scan", _scan)
COND = Cond("cond", _cond)
WHILE = While("while_loop", _while)
