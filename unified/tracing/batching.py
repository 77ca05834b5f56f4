"""Turns a program for one example into a program for a batch. The batch is always axis 0."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import jax

from unified.core.dtypes import uint64
from unified.core.errors import ArgumentError
from unified.core.op import Attrs, Family, Op
from unified.core.program import Program
from unified.core.spec import spec_of
from unified.core.tensor import Tensor
from unified.core.thread import autocast, current
from unified.graph.graph import Graph
from unified.ops.collectives import ALL_GATHER, REDUCE_SCATTER
from unified.ops.creation import arange
from unified.ops.random import RANDOM
from unified.ops.shape import broadcast_to, reshape
from unified.tracing.context import trace

Flags: TypeAlias = tuple[bool, ...]  # which tensors have the batch axis
Results: TypeAlias = tuple[Sequence[Tensor], Flags]
Randomness: TypeAlias = Literal["different", "same", "error"]
Rule: TypeAlias = Callable[..., Tensor | Results | None]

_rules: dict[Op, Rule] = {}


class Batch(NamedTuple):
    """`size` examples, from number `first` on, out of `total`: the two differ under chunking."""

    size: int
    total: int
    randomness: Randomness
    first: Tensor
    of_devices: bool = False  # whether collectives act on this axis

    def run(self, program: Program, inputs: Sequence[Tensor], batched: Sequence[bool]) -> Results:
        """Run `program` on each example, in the current context."""
        graph, flags = self._transformed(program, batched)
        return graph.replay([*inputs, self.first]), flags

    def batched_outputs(self, program: Program, batched: Sequence[bool]) -> Flags:
        """Which outputs `run` would give the batch axis."""
        return self._transformed(program, batched)[1]

    def _transformed(self, program: Program, batched: Sequence[bool]) -> tuple[Graph, Flags]:
        return _transform(program, tuple(batched), *self[:3], self.of_devices)

    def spread(self, x: Tensor, batched: bool) -> Tensor:
        """`x` with the batch axis."""
        return x if batched else broadcast_to(x, (self.size, *x.shape))


def batching_rule(*ops: Op) -> Callable[[Rule], Rule]:
    """Registers `rule(batch, op, inputs, batched, **attributes)` for these ops.

    It returns one batched tensor, or the outputs and their flags, or None to leave this case to
    the generic rule. It is traced once for each set of specs, and so must depend on nothing else.
    """

    def register(rule: Rule) -> Rule:
        _rules.update(dict.fromkeys(ops, rule))
        _transform.cache_clear()
        return rule

    return register


def takes_whole_batch(op: Op) -> bool:
    """An effect, such as a range check, happens once for all examples unless it has a rule."""
    return not op.outputs and op not in _rules


def draws(op: Op | Program, attrs: Attrs) -> bool:
    """Whether it draws random numbers or is a collective: these need the batch, even unbatched."""
    if isinstance(op, Program):
        return _program_draws(op)
    return op in (RANDOM, ALL_GATHER, REDUCE_SCATTER) or _holds_draw(attrs)


def _holds_draw(attrs: Attrs) -> bool:
    return any(
        _holds_draw(x) if isinstance(x, tuple) else isinstance(x, Op | Program) and draws(x, ())
        for x in attrs
    )


@functools.lru_cache(maxsize=4096)
def _program_draws(program: Program) -> bool:
    return any(draws(node.op, node.attrs) for node in program.nodes)


@functools.lru_cache(maxsize=4096)
def _transform(
    program: Program,
    batched: Flags,
    size: int,
    total: int,
    randomness: Randomness,
    of_devices: bool,
) -> tuple[Graph, Flags]:
    flags: list[bool] = []

    def on_batch(*arguments: Tensor) -> list[Tensor]:
        step = functools.partial(_step, Batch(size, total, randomness, arguments[-1], of_devices))
        results = program.interpret(step, list(zip(arguments[:-1], batched, strict=True)))
        flags.extend(flag for _, flag in results)
        return [x for x, _ in results]

    specs = [
        spec_of((size, *spec.shape), spec.dtype) if flag else spec
        for spec, flag in zip(program.input_specs, batched, strict=True)
    ]
    with autocast(enabled=False):  # the program has its casts already
        return trace(on_batch, [*specs, spec_of((), uint64)]), tuple(flags)


def _step(
    batch: Batch, op: Op, values: list[tuple[Tensor, bool]], attrs: Attrs
) -> list[tuple[Tensor, bool]]:
    inputs, batched = [x for x, _ in values], tuple(flag for _, flag in values)
    result: Tensor | Results | None = None
    if _is_draw(op, attrs):
        result = _draw(batch, op, inputs[0], batched[0], attrs)
    elif takes_whole_batch(op) or not (any(batched) or draws(op, attrs)):
        result = _run(op, inputs, attrs, False)
    elif op in _rules:
        result = _rules[op](batch, op, inputs, batched, **op.named(attrs))
    elif op.family is Family.ELEMENTWISE:
        result = _elementwise(batch, op, inputs, batched, attrs)
    if result is None:
        result = _generic(op, inputs, batched, attrs)
    return [(result, True)] if isinstance(result, Tensor) else list(zip(*result, strict=True))


def _run(op: Op, inputs: Sequence[Tensor], attrs: Attrs, batched: bool) -> Results:
    outputs = current.context.execute(op, inputs, attrs)
    return outputs, (batched,) * len(outputs)


def with_rank(x: Tensor, ndim: int) -> Tensor:
    """A batched tensor whose examples have this many axes, as broadcasting would give them."""
    return reshape(x, (x.shape[0], *[1] * (ndim + 1 - x.ndim), *x.shape[1:]))


def _elementwise(
    batch: Batch, op: Op, inputs: list[Tensor], batched: Flags, attrs: Attrs
) -> Results:
    values = list(zip(inputs, batched, strict=True))
    ndim = max(x.ndim - flag for x, flag in values)
    return _run(op, [with_rank(x, ndim) if flag else x for x, flag in values], attrs, True)


def _mapped(count: int) -> Op:
    def kernel(*xs: Any, op: Op, attrs: Attrs, batched: Flags, skip: int) -> Any:
        def example(*xs: Any) -> Any:
            return op.lower(xs, attrs)[skip : skip + count]

        return jax.vmap(example, [0 if flag else None for flag in batched])(*xs)

    return Op(f"mapped_{count}", kernel, outputs=tuple(f"out{i}" for i in range(count)))


# Any op on a batch, by its number of outputs. One with more than four takes several of these.
MAPPED = tuple(map(_mapped, range(1, 5)))


def _generic(op: Op, inputs: Sequence[Tensor], batched: Flags, attrs: Attrs) -> Results:
    specs = [spec_of(x.shape[flag:], x.dtype) for x, flag in zip(inputs, batched, strict=True)]
    count, outputs = len(op.infer(tuple(specs), attrs)), list[Tensor]()
    while (skip := len(outputs)) < count:
        mapped = MAPPED[min(count - skip, len(MAPPED)) - 1]
        outputs += current.context.execute(mapped, inputs, (op, attrs, batched, skip))
    return outputs, (True,) * count


def _is_draw(op: Op, attrs: Attrs) -> bool:
    return op is RANDOM or (op in MAPPED and _is_draw(attrs[0], attrs[1]))


def _draw(batch: Batch, op: Op, state: Tensor, batched: bool, attrs: Attrs) -> Results:
    """Example i draws what the i-th pass of a loop over this one draw would, in any chunking."""
    if batch.randomness == "error":
        raise ArgumentError(
            'the function draws random numbers under vmap(randomness="error"); '
            'choose "different" or "same", or call .eval() on the module'
        )
    if batched:
        return _generic(op, [state], (True,), attrs)
    single = _run(op, [state], attrs, False)
    if batch.randomness == "same":
        return single
    stride = single[0][1] - state  # the stream's position is a counter
    examples = with_rank(arange(batch.size, dtype=uint64) + batch.first, state.ndim)
    values = _generic(op, [state + examples * stride], (True,), attrs)[0][0]
    return (values, state + stride * batch.total), (True, False)
