"""Slices: indexing by integers and ranges that Python knows."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from unified.core.convert import TensorLike, as_tensor
from unified.core.errors import ArgumentError, DTypeError, OutOfRangeError, ShapeError
from unified.core.op import Attrs, Family, Op
from unified.core.program import Node, Program
from unified.core.spec import Shape, TensorSpec, as_axis, as_shape
from unified.core.symbolic import as_integer, sliced_range
from unified.core.tensor import Tensor
from unified.core.thread import current


def _spans(sizes: Shape, steps: Shape) -> list[int]:
    return [max((size - 1) * abs(step) + 1, 0) for size, step in zip(sizes, steps, strict=True)]


def _backwards(steps: Shape) -> list[int]:
    return [axis for axis, step in enumerate(steps) if step < 0]


def _slice(x: Any, *, starts: Shape, sizes: Shape, steps: Shape, shape: Shape) -> Any:
    """`starts` are the lowest positions taken, whatever the sign of the step."""
    stops = list(map(operator.add, starts, _spans(sizes, steps)))
    taken = jax.lax.slice(x, starts, stops, list(map(abs, steps)))
    return jax.lax.rev(taken, _backwards(steps)).reshape(shape)


def _moving_slice(x: Any, *starts: Any, sizes: Shape, steps: Shape, shape: Shape) -> Any:
    block = jax.lax.dynamic_slice(x, starts, _spans(sizes, steps), allow_negative_indices=False)
    return _slice(block, starts=(0,) * x.ndim, sizes=sizes, steps=steps, shape=shape)


def _unslice(x: Any, *, starts: Shape, sizes: Shape, steps: Shape, shape: Shape) -> Any:
    """Zeros of `shape`, with `x` where the slice would take it from."""
    axes = zip(starts, _spans(sizes, steps), steps, shape, strict=True)
    padding = [(start, size - start - span, abs(step) - 1) for start, span, step, size in axes]
    x = jax.lax.rev(x.reshape(sizes), _backwards(steps))
    return jax.lax.pad(x, jnp.zeros((), x.dtype), padding)


def _moving_unslice(x: Any, *starts: Any, sizes: Shape, steps: Shape, shape: Shape) -> Any:
    block = _unslice(
        x, starts=(0,) * len(shape), sizes=sizes, steps=steps, shape=tuple(_spans(sizes, steps))
    )
    zeros = jnp.zeros(shape, x.dtype)
    return jax.lax.dynamic_update_slice(zeros, block, starts, allow_negative_indices=False)


SLICE = Op("slice", _slice, Family.LINEAR)
MOVING_SLICE = Op("moving_slice", _moving_slice, internal=True)
UNSLICE = Op("unslice", _unslice, Family.LINEAR)
MOVING_UNSLICE = Op("moving_unslice", _moving_unslice, internal=True)


def sliced(x: Tensor, items: Sequence[Any]) -> Tensor:
    """`x[items]`, where each item is an int, a slice, None or `...`."""
    return current.context.execute(SLICE, (x,), plan_slice(x.spec.shape, items))[0]


def along(x: Tensor, axis: int, item: int | slice) -> Tensor:
    """`x` indexed on one axis, which is counted from the front."""
    return sliced(x, (slice(None),) * axis + (item,))


def plan_slice(shape: Shape, items: Sequence[Any]) -> Attrs:
    """The starts, sizes and steps that `items` take from `shape`, and the result's shape."""
    key = []
    for item in items:
        key.append(_bounds(item) if type(item) is slice else item)
    return _plan_slice(shape, *key)


def _bounds(item: slice) -> tuple[int | None, ...]:
    """As plain integers: in a cache's key 1.0 would pass for 1, and a variable could change."""
    start, stop, step = item.start, item.stop, item.step
    try:
        return (
            start if start is None or type(start) is int else as_integer(start),
            stop if stop is None or type(stop) is int else as_integer(stop),
            None if step is None else operator.index(step),
        )
    except TypeError:
        raise DTypeError(f"a slice is made of integers and None, got {item}") from None


def check_index_count(used: int, ellipses: int, shape: Shape) -> None:
    if used > len(shape):
        raise OutOfRangeError(f"{used} indices are too many for shape {shape}")
    if ellipses > 1:
        raise OutOfRangeError("an index can have only one ellipsis")


@functools.lru_cache(maxsize=8192)
def _plan_slice(shape: Shape, *items: Any) -> Attrs:
    """The attributes of a slice by integers, (start, stop, step) triples, None and `...`."""
    used = sum(item is not None and item is not Ellipsis for item in items)
    check_index_count(used, items.count(Ellipsis), shape)
    at = items.index(Ellipsis) if Ellipsis in items else len(items)
    items = (*items[:at], *[(None,) * 3] * (len(shape) - used), *items[at + 1 :])
    taken: list[tuple[int, int, int]] = []  # the lowest position, the count and the step
    result = []
    for item in items:
        if item is None:
            result.append(1)
            continue
        axis = len(taken)
        if type(item) is not tuple:
            if not -shape[axis] <= item < shape[axis]:
                raise OutOfRangeError(f"index {item} is out of range for axis {axis} of {shape}")
            taken.append((item + shape[axis] if item < 0 else item, 1, 1))
        else:
            if item[2] == 0:
                raise ArgumentError("a slice's step cannot be 0")
            taken.append(sliced_range(shape[axis], *item))
            result.append(taken[-1][1])
    starts, sizes, steps = zip(*taken, strict=True) if taken else ((), (), ())
    return starts, sizes, steps, tuple(result)


def _is_count(indices_or_sections: Any) -> bool:
    return isinstance(indices_or_sections, int) or getattr(indices_or_sections, "shape", None) == ()


def split(
    x: TensorLike, indices_or_sections: int | Sequence[int], /, axis: int = 0
) -> list[Tensor]:
    """`x` cut into this many equal parts, or cut before these indices."""
    parts = array_split(x, indices_or_sections, axis)
    if _is_count(indices_or_sections) and parts[0].spec.shape != parts[-1].spec.shape:
        raise ShapeError(
            f"split cannot cut axis {axis} of shape {as_tensor(x).shape} into "
            f"{indices_or_sections} equal parts; array_split allows unequal ones"
        )
    return parts


def array_split(
    x: TensorLike, indices_or_sections: int | Sequence[int], /, axis: int = 0
) -> list[Tensor]:
    """Like `split`, but the first parts may be longer by one."""
    x, cuts = as_tensor(x), as_shape(indices_or_sections)
    program = _splitting(x.spec, as_axis(axis, x.ndim), cuts, _is_count(indices_or_sections))
    return [*current.context.call(program, (x,))]


@functools.lru_cache(maxsize=256)
def _splitting(spec: TensorSpec, axis: int, cuts: Shape, is_count: bool) -> Program:
    """One program for all the parts, which costs as little to call as one slice."""
    if is_count:
        (count,) = cuts
        if count < 1:
            raise ShapeError(f"a tensor cannot be cut into {count} parts")
        size, longer = divmod(spec.shape[axis], count)
        cuts = tuple([size * i + min(i, longer) for i in range(1, count)])
    ends = itertools.pairwise([0, *cuts, None])
    plans = [plan_slice(spec.shape, (slice(None),) * axis + (slice(*pair),)) for pair in ends]
    specs = [spec, *[SLICE.infer((spec,), attrs)[0] for attrs in plans]]
    nodes = [Node(SLICE, (0,), attrs, (i,)) for i, attrs in enumerate(plans, 1)]
    return Program(specs, [0], nodes, range(1, len(specs)))


def unstack(x: TensorLike, /, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices of `x` along `axis`, each without that axis."""
    x = as_tensor(x)
    axis = as_axis(axis, x.ndim)
    return tuple([along(x, axis, i) for i in range(x.shape[axis])])
