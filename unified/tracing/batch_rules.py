"""Direct rules for vmap. They keep shared weights shared, and ops visible to the graph passes."""

import itertools
import math
from typing import Any

from unified.core.op import Op
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.ops.activations import BATCH_NORM, CROSS_ENTROPY, LAYER_NORM, LOG_SOFTMAX, SOFTMAX
from unified.ops.contraction import CONTRACT, Labels
from unified.ops.convolution import CONV, CONV_TO_INPUT, CONV_TO_WEIGHT
from unified.ops.creation import ASTYPE
from unified.ops.cumulative import CUMPROD, CUMSUM
from unified.ops.determinants import DET, SLOGDET
from unified.ops.fourier import FFT, IRFFT, RFFT
from unified.ops.indexing import GATHER, SCATTER_ADD
from unified.ops.linalg import CHOLESKY, EIG, EIGH, LU, QR, SVD
from unified.ops.markers import AFTER
from unified.ops.norms import NORM
from unified.ops.pooling import MAX_POOL, PICK, UNPOOL
from unified.ops.reductions import ALL, ANY, ARGMAX, ARGMIN, MAX, MEAN, MIN, PROD, SUM
from unified.ops.shape import BROADCAST, CONCAT, RESHAPE, TRANSPOSE, moveaxis, reshape, stack
from unified.ops.slicing import SLICE, UNSLICE
from unified.ops.sorting import ARGSORT, TOP_K
from unified.ops.special import LOGSUMEXP
from unified.ops.transfer import TO_DEVICE
from unified.ops.windows import Window
from unified.tracing.batching import Batch, Flags, Results, batching_rule, with_rank

Inputs = list[Tensor]

# What an attribute has in front for the batch axis. None stands for the batch's size.
_LEADING = {"shape": None, "sizes": None, "starts": 0, "steps": 1}


@batching_rule(ASTYPE, RESHAPE, CONCAT, SLICE, UNSLICE, ARGSORT, TOP_K, CUMSUM, CUMPROD)
@batching_rule(SUM, MEAN, PROD, MAX, MIN, ALL, ANY, ARGMAX, ARGMIN)
@batching_rule(SOFTMAX, LOG_SOFTMAX, CROSS_ENTROPY, BATCH_NORM, LAYER_NORM, NORM, LOGSUMEXP)
@batching_rule(FFT, RFFT, IRFFT, LU, CHOLESKY, QR, SVD, EIGH, EIG, DET, SLOGDET)
def _one_axis_more(batch: Batch, op: Op, inputs: Inputs, batched: Flags, **attrs: Any) -> Results:
    """For ops that leave alone the axes which their attributes do not name."""
    for name, value in attrs.items():
        if name == "axis":
            attrs[name] = value + 1
        elif name == "axes":
            attrs[name] = tuple(axis + 1 for axis in value)
        elif name in _LEADING:
            attrs[name] = (batch.size if _LEADING[name] is None else _LEADING[name], *value)
    outputs = op.apply(*map(batch.spread, inputs, batched), **attrs)
    return outputs, (True,) * len(outputs)


@batching_rule(TRANSPOSE)
def _transpose(batch: Batch, op: Op, inputs: Inputs, batched: Flags, axes: Shape) -> Tensor:
    return op(*inputs, axes=(0, *(axis + 1 for axis in axes)))


@batching_rule(BROADCAST)
def _broadcast(batch: Batch, op: Op, inputs: Inputs, batched: Flags, shape: Shape) -> Tensor:
    return op(with_rank(inputs[0], len(shape)), shape=(batch.size, *shape))


@batching_rule(AFTER)
def _after(batch: Batch, op: Op, inputs: Inputs, batched: Flags) -> Results:
    return [op(*inputs)], batched[:1]  # waiting for a batch does not make a shared weight one


@batching_rule(TO_DEVICE)
def _to_device(batch: Batch, op: Op, inputs: Inputs, batched: Flags, **places: Any) -> Tensor:
    # A layout names an axis, which has moved.
    return op(*inputs, **{name: place and place.base for name, place in places.items()})


@batching_rule(CONTRACT)
def _contract(batch: Batch, op: Op, inputs: Inputs, batched: Flags, labels: Labels) -> Tensor:
    used = "".join(labels)
    new = next(label for label in map(chr, itertools.count(ord("A"))) if label not in used)
    flags = (*batched, True)
    return op(*inputs, labels=tuple(new * f + own for f, own in zip(flags, labels, strict=True)))


@batching_rule(GATHER)
def _gather(batch: Batch, op: Op, inputs: Inputs, batched: Flags) -> Tensor | None:
    x, indices = inputs
    if not batched[0]:
        return op(x, indices)
    return None if batched[1] else moveaxis(op(moveaxis(x, 0, 1), indices), indices.ndim, 0)


@batching_rule(SCATTER_ADD)
def _scatter_add(batch: Batch, op: Op, inputs: Inputs, batched: Flags, size: int) -> Tensor | None:
    x, indices = inputs
    if batched[1]:
        return None
    return moveaxis(op(moveaxis(x, 0, indices.ndim), indices, size=size), 1, 0)


@batching_rule(MAX_POOL, PICK, UNPOOL)
def _more_images(batch: Batch, op: Op, inputs: Inputs, batched: Flags, **attrs: Any) -> Results:
    """For ops whose own first axis is a batch of images: the two batches become one."""
    shared = inputs[1:] if op in (CONV, CONV_TO_INPUT) else []
    images = list(map(batch.spread, inputs[: len(inputs) - len(shared)], batched))
    each = images[0].shape[1]
    if "shape" in attrs:
        attrs["shape"] = (batch.size * each, *attrs["shape"][1:])
    merged = [reshape(x, (batch.size * each, *x.shape[2:])) for x in images]
    outputs = [
        reshape(y, (batch.size, each, *y.shape[1:])) for y in op.apply(*merged, *shared, **attrs)
    ]
    return outputs, (True,) * len(outputs)


@batching_rule(CONV_TO_INPUT)
def _conv_to_input(
    batch: Batch, op: Op, inputs: Inputs, batched: Flags, **attrs: Any
) -> Tensor | Results | None:
    return None if batched[1] else _more_images(batch, op, inputs, batched, **attrs)


@batching_rule(CONV)
def _conv(
    batch: Batch, op: Op, inputs: Inputs, batched: Flags, window: Window, groups: int
) -> Tensor | Results | None:
    x, w = inputs
    if not batched[1]:
        return _more_images(batch, op, inputs, batched, window=window, groups=groups)
    if not batched[0]:
        return None  # the weights become more output channels
    patches, (outputs, channels) = _patches(x, window, groups), w.shape[1:3]
    w = reshape(w, (batch.size, groups, outputs // groups, channels, math.prod(window.size)))
    y = CONTRACT(patches, w, labels=("bptgc", "bgoct", "bpgo"))
    return reshape(y, (*x.shape[:2], *window.positions(x.shape[2:-1]), outputs))


@batching_rule(CONV_TO_WEIGHT)
def _conv_to_weight(
    batch: Batch, op: Op, inputs: Inputs, batched: Flags, window: Window, groups: int
) -> Tensor | None:
    x, y = inputs
    if not all(batched):
        return None
    patches, outputs = _patches(x, window, groups), y.shape[-1]
    y = reshape(y, (batch.size, patches.shape[1], groups, outputs // groups))
    w = CONTRACT(y, patches, labels=("bpgo", "bptgc", "bgoct"))
    return reshape(w, (batch.size, outputs, x.shape[-1] // groups, *window.size))


def _patches(x: Tensor, window: Window, groups: int) -> Tensor:
    """What each window sees: (example, position, place in the window, group, channel).

    With a weight for each example, JAX would make the examples groups of one convolution, which
    is slow on a CPU; on these, it is one batched matrix product.
    """
    (examples, images, *spatial, channels), ones = x.shape, (1,) * x.ndim
    padded = [size + sum(pads) for size, pads in zip(spatial, window.padding, strict=True)]
    lows = (0, 0, *(low for low, _ in window.padding), 0)
    x = UNSLICE(
        x, starts=lows, sizes=x.shape, steps=ones, shape=(examples, images, *padded, channels)
    )
    sizes = (examples, images, *window.positions(tuple(spatial)), channels)
    taps = []
    for place in itertools.product(*map(range, window.size)):
        starts = (0, 0, *(i * gap for i, gap in zip(place, window.dilation, strict=True)), 0)
        taps.append(
            SLICE(x, starts=starts, sizes=sizes, steps=(1, 1, *window.stride, 1), shape=sizes)
        )
    shape = (examples, math.prod(sizes[1:-1]), len(taps), groups, channels // groups)
    return reshape(stack(taps, -2), shape)
