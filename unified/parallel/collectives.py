"""What combines the components inside `ParallelDevice.map`.

That is a `vmap` over a sharded axis, so these are plain ops on that axis. XLA adds the transport.
"""

import contextvars
from collections.abc import Callable
from typing import Any, Literal

from unified.core.convert import TensorLike, number
from unified.core.dtypes import uint64
from unified.core.errors import ArgumentError, DeviceError
from unified.core.op import Op
from unified.core.tensor import Tensor
from unified.ops.collectives import ALL_GATHER, REDUCE_SCATTER
from unified.ops.shape import BROADCAST, moveaxis
from unified.tracing.batching import Batch, Flags, Results, batching_rule
from unified.tracing.vmap import BatchContext, stacked_result

_count = contextvars.ContextVar("components", default=0)
_REDUCTIONS = ("sum", "mean", "prod", "max", "min")


def all_gather(x: TensorLike) -> Tensor:
    """Inside `ParallelDevice.map`: every device's `x`, stacked along a new axis 0."""
    if not _count.get():
        raise DeviceError("a collective works inside a function given to ParallelDevice.map")
    return ALL_GATHER(x, count=_count.get())


def all_reduce(x: TensorLike, op: Literal["sum", "mean", "prod", "max", "min"] = "sum") -> Tensor:
    """Inside `ParallelDevice.map`: every device's `x`, combined. Each device gets the result."""
    if op not in _REDUCTIONS:
        raise ArgumentError(f"all_reduce's op is one of {_REDUCTIONS}, not {op!r}")
    return getattr(all_gather(x), op)(0)


def over_components(
    fn: Callable[[dict[int, Tensor]], Any], rows: dict[int, Tensor], count: int
) -> Any:
    """`fn` on each row of these tensors, with its results stacked."""
    token = _count.set(count)
    try:
        batch = Batch(count, count, "different", number(0, uint64), of_devices=True)
        with BatchContext(batch) as context:
            result = fn({key: context.example_of(x) for key, x in rows.items()})
    finally:
        _count.reset(token)
    return stacked_result(result, context)


@batching_rule(ALL_GATHER, REDUCE_SCATTER)
def _collective(batch: Batch, op: Op, inputs: list[Tensor], batched: Flags, count: int) -> Results:
    (x,) = inputs
    if batch.of_devices:
        if count != batch.size:
            raise DeviceError(f"this collective is for {count} devices, and runs on {batch.size}")
        if op is ALL_GATHER:
            return [BROADCAST(x, shape=(count, *x.shape[batched[0] :]))], (False,)
        return [x.sum(0) if batched[0] else x * count], (True,)
    if not batched[0]:  # a vmap inside the map hands it on
        return [op(x, count=count)], batched
    if op is ALL_GATHER:
        return [moveaxis(op(x, count=count), 0, 1)], batched
    return [op(moveaxis(x, 0, 1), count=count)], batched
