"""Finds the op that makes the first NaN or infinity."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Self

import unified as un
from gradients.backward import Gradients, Inspect
from gradients.record import Entry
from unified.core.context import AbstractContext, contexts
from unified.core.dtypes import FLOAT, int32
from unified.core.errors import GradientError, user_line
from unified.core.op import Attrs, Family, Op, describe
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.checks import CHECK_RANGE, Complaint
from unified.tracing.composite import composite

DETECTING = "detecting anomalies"  # an event: tapes that are already open start to note lines


class AnomalyError(GradientError, FloatingPointError):
    """An op or its gradient made a NaN or an infinity under `detect_anomalies`."""


@composite
def _made(*tensors: Tensor, arity: int, elementwise: bool) -> tuple[Tensor, ...]:
    """Whether an output has a NaN, and whether an infinity, that no input brought."""

    def anywhere(test: Callable[[Tensor], Tensor], xs: Sequence[Tensor]) -> Tensor:
        found = [test(x) if elementwise else un.any(test(x)) for x in xs]
        return functools.reduce(un.logical_or, found, un.asarray(False))

    inputs, outputs = tensors[:arity], tensors[arity:]
    nan = anywhere(un.isnan, outputs) & ~anywhere(un.isnan, inputs)
    infinity = anywhere(un.isinf, outputs) & ~anywhere(lambda x: ~un.isfinite(x), inputs)
    return tuple(un.astype(un.any(flag), int32) for flag in (nan, infinity))


class Detector(AbstractContext):
    """Its checks are ops, so they also hold under `vmap` and in a graph."""

    needs_source = True  # so traced functions run their Python, and errors have its lines
    _busy = False

    def __enter__(self) -> Self:
        current.context.notify(DETECTING)
        return super().__enter__()

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        outputs = self.parent.execute(op, inputs, attrs)
        results = _inexact(outputs)
        if inputs and results and not self._busy:  # a constant is what the user asked for
            operands = _inexact(inputs)
            inside, current.context = current.context, self.parent
            try:
                elementwise = op.family is Family.ELEMENTWISE
                made = _made(*operands, *results, arity=len(operands), elementwise=elementwise)
                _check(made, f"{op} of {describe([x.spec for x in inputs])}", user_line())
            finally:
                current.context = inside
        return outputs

    @contextlib.contextmanager
    def walking(self, lines: Mapping[int, str]) -> Iterator[Inspect]:
        """In a backward pass, each rule is checked as a whole, after masking."""

        def inspect(entry: Entry, arrived: Gradients, gradient: Tensor) -> None:
            what = f"the gradient of {entry.op} of {describe(entry.specs[: entry.arity])}"
            if entry.step not in lines:
                what += ", which ran before detect_anomalies,"
            made = _made(gradient, arity=0, elementwise=False)
            _check(made, what, lines.get(entry.step) or user_line())

        previous, self._busy = self._busy, True
        try:
            yield inspect
        finally:
            self._busy = previous


def _inexact(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [x for x in tensors if x.spec.kind >= FLOAT]


def _check(made: Sequence[Tensor], what: str, line: str) -> None:
    for flag, value in zip(made, ("a NaN", "an infinity"), strict=True):
        complaint = Complaint(AnomalyError, f"{what} made {value}", line)
        CHECK_RANGE.apply(flag, low=0, high=1, allowed=None, complaint=complaint)
    current.context.sync()


def active_detector() -> Detector | None:
    for context in contexts():
        if type(context) is Detector:
            return context
    return None


def detect_anomalies() -> Detector:
    """Inside this `with` block, the first NaN or infinity that an op or a gradient makes raises
    `AnomalyError`, with the op and the line of the forward pass. Ops run one by one, so it is slow.

    An infinity that is given, as in an attention mask, may be passed on.
    """
    return Detector()
