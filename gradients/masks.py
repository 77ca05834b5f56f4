"""Keeps the slopes of what was not selected out of the gradient.

In `where(x > 0, 0, exp(x))` the gradient of `exp` is 0 * inf at a large x. That 0 is no small
number but the absence of a path, so a gradient carries a mask of the positions that have one.
A zero that is computed gets no such treatment: `sqrt(x) ** 2` has a NaN at 0, as it should.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import unified as un
from gradients.record import Entry
from unified.core.context import AbstractContext
from unified.core.dtypes import FLOAT, float32
from unified.core.op import Attrs, Op
from unified.core.tensor import Tensor

# The rules of these ops multiply by nothing negative. So, given 1 at the outputs that have a path,
# they give more than 0 at the inputs that have one. The first kind also leaves some inputs out.
SELECTING = frozenset(
    {"where", "maximum", "minimum", "max", "min", "slice", "dynamic_slice", "gather"}
    | {"clip_below", "clip_above", "dynamic_update_slice", "scatter"}
)
MOVING = frozenset(
    {"reshape", "transpose", "broadcast_to", "astype", "concat", "unslice", "scatter_add"}
    | {"sum", "mean", "after"}
)


class Stripes(NamedTuple):
    """What slices along one axis take: a bit for each of its `size` positions."""

    axis: int
    size: int
    bits: int


class Mask:
    """Weights that are 0 at the positions without a path. They are built only if asked for."""

    __slots__ = ("_build", "_parents", "_weights", "stripes")

    def __init__(
        self, build: Callable[..., Tensor], *parents: Mask, stripes: Stripes | None = None
    ) -> None:
        self._build, self._parents, self.stripes = build, parents, stripes
        self._weights: Tensor | None = None

    def weights(self) -> Tensor:
        waiting = [self]
        while self._weights is None:  # no recursion: a tape may be very long
            mask = waiting[-1]
            if unbuilt := [parent for parent in mask._parents if parent._weights is None]:
                waiting += unbuilt
            elif waiting.pop()._weights is None:
                mask._weights = mask._build(*[parent._weights for parent in mask._parents])
        return self._weights


def _union(a: Mask | None, b: Mask | None) -> Mask | None:
    if a is None or b is None:
        return None
    if a is b:
        return a
    if a.stripes and b.stripes and a.stripes.axis == b.stripes.axis:
        stripes = a.stripes._replace(bits=a.stripes.bits | b.stripes.bits)
        covered = stripes.bits.bit_count() == stripes.size  # as after `split`
        return None if covered else Mask(un.add, a, b, stripes=stripes)
    return Mask(un.add, a, b)


class Gradient(NamedTuple):
    """With `spoiled`, the value may be anything where the mask has no path; else it is 0 there."""

    value: Tensor
    mask: Mask | None = None
    spoiled: bool = False

    def cleaned(self) -> Gradient:
        if not (self.spoiled and self.mask):
            return self
        return Gradient(un.where(self.mask.weights() != 0, self.value, 0), self.mask)

    def plus(self, other: Gradient) -> Gradient:
        if self.mask is other.mask:
            return Gradient(self.value + other.value, self.mask, self.spoiled or other.spoiled)
        return Gradient(self.cleaned().value + other.cleaned().value, _union(self.mask, other.mask))


def mask_before(entry: Entry, mask: Mask | None, pull: Callable[[Tensor], Tensor]) -> Mask | None:
    """The mask of an input, given the output's. `pull` takes weights from one to the other."""
    if mask:
        return Mask(lambda weights: pull(un.astype(weights != 0, float32)), mask)
    if entry.op.name not in SELECTING:
        return None
    if entry.op.name == "slice" and entry.attrs[1] == entry.specs[0].shape:
        return None  # it takes everything, as `x[None]` does
    stripes = _stripes(entry) if entry.op.name == "slice" else None
    return Mask(lambda: pull(un.ones(entry.specs[-1].shape, float32)), stripes=stripes)


def _stripes(entry: Entry) -> Stripes | None:
    (starts, sizes, steps, _), shape = entry.attrs, entry.specs[0].shape
    axis, *others = (axis for axis, size in enumerate(sizes) if size != shape[axis])
    start, size, length = starts[axis], sizes[axis], shape[axis]
    if others or {type(start), type(size), type(length)} != {int}:  # a size may be unknown
        return None
    pattern = ("0" * (abs(steps[axis]) - 1) + "1") * size
    return Stripes(axis, length, int(pattern or "0", 2) << start)


class Slopes(AbstractContext):
    """Follows the arithmetic that a rule does on saved values, any of which may not be finite.

    A rule that only compares them, as `relu`'s does, leaves a zero gradient zero.
    """

    def __init__(self, saved: Sequence[Tensor | None]) -> None:
        self.reached = {x.serial for x in saved if x is not None and x.spec.kind >= FLOAT}

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        outputs = self.parent.execute(op, inputs, attrs)
        if any(x.serial in self.reached for x in inputs):
            self.reached.update(x.serial for x in outputs if x.spec.kind >= FLOAT)
        return outputs
