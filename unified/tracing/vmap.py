"""`un.vmap`: a context in which a tensor stands for one of many examples."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, get_args

import numpy as np

import unified.tracing.batch_rules  # noqa: F401 (importing registers them)
from unified.core import nest
from unified.core.context import AbstractContext
from unified.core.convert import as_tensor, number
from unified.core.dtypes import uint64
from unified.core.errors import ArgumentError, DTypeError, Error, ShapeError, TraceError
from unified.core.op import Attrs, Op
from unified.core.pairing import pairs
from unified.core.program import Program
from unified.core.spec import as_axis, spec_of
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import Variable
from unified.ops.shape import concat, moveaxis
from unified.tracing.batching import Batch, Randomness, draws, takes_whole_batch
from unified.tracing.substitution import Rehearsal


class Examples:
    """Owns a tensor that stands for each row of `stacked` in turn."""

    __slots__ = ("context", "stacked")

    def __init__(self, context: "BatchContext", stacked: Tensor) -> None:
        self.context, self.stacked = context, stacked

    def resolve(self, tensor: Tensor) -> NoReturn:
        if not self.context.entered:
            raise TraceError("this tensor escaped from vmap; return it from the mapped function")
        raise TraceError(
            "under vmap this tensor has a value for each example, and Python can take only one; "
            "branch with un.where or un.cond, and show it with un.print"
        )


class BatchContext(AbstractContext):
    """Hands each op or program on to its parent as one program for the whole batch."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def example_of(self, stacked: Tensor) -> Tensor:
        spec = stacked.spec
        return Tensor(spec_of(spec.shape[1:], spec.dtype), None, Examples(self, stacked))

    def unwrap(self, x: Tensor) -> tuple[Tensor, bool]:
        """The tensor as the parent knows it, and whether that has this context's batch axis."""
        owner = x.owner
        if type(owner) is Examples and owner.context is self:
            return owner.stacked, True
        return x, False

    def execute(self, op: Op | Program, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        values, batched = zip(*map(self.unwrap, inputs), strict=True) if inputs else ((), ())
        shared = not (True in batched or draws(op, attrs))
        if isinstance(op, Op):
            if shared or takes_whole_batch(op):
                return self.parent.execute(op, values, attrs)
            op = Program.of_op(op, tuple([x.spec for x in inputs]), attrs)
        elif shared:
            return self.parent.call(op, values)
        inside, current.context = current.context, self.parent
        try:
            outputs, flags = self.batch.run(op, values, batched)
        finally:
            current.context = inside
        return [self.example_of(x) if flag else x for x, flag in zip(outputs, flags, strict=True)]

    def call(self, program: Program, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.execute(program, inputs, ())

    def write(
        self, variables: Sequence[Variable], values: Sequence[Tensor], later_checks: int = 0
    ) -> None:
        for variable, value in zip(variables, values, strict=True):
            if self.unwrap(value)[1]:
                raise ArgumentError(
                    f"under vmap, a variable of {variable.spec} would get another value from each "
                    "example; return the value instead. Batch norm needs .eval(), or "
                    "track_running_stats=False"
                )
        self.parent.write(variables, values, later_checks)

    def tracks(self, tensor: Tensor) -> bool:
        return self.parent.tracks(self.unwrap(tensor)[0])


def vmap(
    fn: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    randomness: Randomness = "different",
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that gives `fn`'s result for each example in a batch, stacked.

    `in_axes` says along which axis each positional argument has its examples, or is None for an
    argument that they share; it may be nested as the arguments are. Keyword arguments are mapped
    over axis 0. `out_axes` says likewise where the results get that axis.

    Examples draw "different" random numbers or the "same", or a draw is an "error". `chunk_size`
    bounds how many examples are worked on at once, to save memory; it changes no result.
    """
    if not callable(fn):
        raise DTypeError(f"vmap needs a function, not {type(fn).__name__}")
    if randomness not in get_args(Randomness):
        raise ArgumentError(f"randomness is one of {get_args(Randomness)}, not {randomness!r}")
    if chunk_size is not None and not (isinstance(chunk_size, int | np.integer) and chunk_size > 0):
        raise ArgumentError(f"chunk_size is a positive integer or None, not {chunk_size!r}")

    @functools.wraps(fn, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = nest.flatten((args, kwargs))
        axes = _axes(args, in_axes, "in_axes")
        axes += [0] * (len(leaves) - len(axes))
        stacked = {
            i: _examples_first(x, axis)
            for i, (x, axis) in enumerate(zip(leaves, axes, strict=True))
            if axis is not None and x is not None
        }
        total = _common_size(list(stacked.values()))

        def run(first: int, size: int) -> tuple[Any, BatchContext]:
            part = {i: x if size == total else x[first : first + size] for i, x in stacked.items()}
            with BatchContext(Batch(size, total, randomness, number(first, uint64))) as context:
                passed = [
                    context.example_of(part[i]) if i in part else x for i, x in enumerate(leaves)
                ]
                args, kwargs = nest.unflatten(structure, passed)
                return fn(*args, **kwargs), context

        chunks, first = [], 0
        while chunk_size is not None and first + chunk_size < total:
            with Rehearsal():  # so that state moves once, as it does without chunks
                chunks.append(_stacked(*run(first, int(chunk_size)), out_axes))
            current.context.cut()
            first += int(chunk_size)
        chunks.append(_stacked(*run(first, total - first), out_axes))
        return _joined(chunks)

    return mapped


def _axes(values: Any, axes: Any, what: str) -> list[Any]:
    """An axis or None for each leaf."""
    if axes is None or type(axes) is int:
        return [axes] * len(nest.flatten(values)[0])
    return [axis for _, axis in pairs(values, axes, what, lambda x: nest.flatten(x)[1] is None)]


def _examples_first(x: Any, axis: int) -> Tensor:
    try:
        tensor = as_tensor(x)
    except Error:
        raise DTypeError(
            f"vmap cannot map over a {type(x).__name__}; give it None in in_axes to share it"
        ) from None
    if not tensor.shape:
        raise ShapeError("vmap cannot map over a scalar; give it None in in_axes to share it")
    return moveaxis(tensor, axis, 0) if as_axis(axis, tensor.ndim) else tensor


def _common_size(stacked: list[Tensor]) -> int:
    sizes = [x.shape[0] for x in stacked]
    if not sizes:
        raise ArgumentError("vmap needs at least one tensor to map over, with an axis in in_axes")
    if len(set(sizes)) > 1:
        raise ShapeError(f"vmap needs the same number of examples in each argument, got {sizes}")
    return sizes[0]


Chunk = tuple[list[Any], list[int | None], nest.Structure]


def _stacked(result: Any, context: BatchContext, out_axes: Any) -> Chunk:
    """The result's leaves as the parent knows them, their axes, and their structure."""
    leaves, structure = nest.flatten(result)
    axes = _axes(result, out_axes, "out_axes")
    for i, (x, axis) in enumerate(zip(leaves, axes, strict=True)):
        x, batched = context.unwrap(x) if type(x) is Tensor else (x, False)
        if axis is not None and x is not None:
            x = context.batch.spread(as_tensor(x), batched)
            leaves[i] = moveaxis(x, 0, axis) if as_axis(axis, x.ndim) else x
        elif batched:
            raise ArgumentError("a result that differs between examples has None in out_axes")
    return leaves, axes, structure


def stacked_result(result: Any, context: BatchContext) -> Any:
    """What `vmap` would return for a result that was computed under `context`."""
    return _joined([_stacked(result, context, 0)])


def _joined(chunks: list[Chunk]) -> Any:
    leaves, axes, structure = chunks[-1]
    if len(chunks) > 1:
        leaves = [
            x if axis is None or x is None else concat([chunk[0][i] for chunk in chunks], axis)
            for i, (x, axis) in enumerate(zip(leaves, axes, strict=True))
        ]
    return nest.unflatten(structure, leaves)
