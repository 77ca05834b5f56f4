"""`un.verify`: checks that a function gives the same results op by op and traced."""

import collections
import contextlib
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from unified.core import nest
from unified.core.context import AbstractContext
from unified.core.errors import MismatchError, user_line
from unified.core.op import Attrs, Op
from unified.core.program import Program
from unified.core.tensor import Tensor
from unified.core.thread import restoring
from unified.core.variable import Variable
from unified.runtime.eager import EagerContext
from unified.tracing.function import Function

_SMALLEST_SCALE = 1e-3  # what should be 0 is rounding noise, with no scale of its own


class _Undoing(AbstractContext):
    """Puts the variables back on exit. `final` has the values that they had come to."""

    def __init__(self) -> None:
        self._first: dict[Variable, Tensor] = {}
        self.final: dict[Variable, Tensor] = {}

    def call(self, program: Program, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.parent.call(program, inputs)

    def write(
        self, variables: Sequence[Variable], values: Sequence[Tensor], later_checks: int = 0
    ) -> None:
        for variable, old in zip(variables, self.parent.read(variables), strict=True):
            self._first.setdefault(variable, old)
        self.final.update(zip(variables, values, strict=True))
        self.parent.write(variables, values, later_checks)

    @restoring
    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        try:
            self.parent.sync()
        finally:
            self.parent.write(list(self._first), list(self._first.values()))


class _Step(NamedTuple):
    op: Op
    line: str
    inputs: list[int]  # serial numbers
    output: Tensor
    key: int


class _Log(AbstractContext):
    """Keeps every op's outputs. Ops that are wired alike have the same key in each log."""

    def __init__(self, keys: dict[Hashable, int], needs_source: bool) -> None:
        self.needs_source = needs_source  # so that traced functions run their Python
        self.steps: dict[int, _Step] = {}  # by the output's serial number
        self._keys = keys

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        outputs = self.parent.execute(op, inputs, attrs)
        sources = tuple(
            self.steps[x.serial].key if x.serial in self.steps else None for x in inputs
        )
        for i, x in enumerate(outputs):
            key = self._keys.setdefault((op, i, sources), len(self._keys))
            self.steps[x.serial] = _Step(op, user_line(), [x.serial for x in inputs], x, key)
        return outputs


def verify(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Raise `MismatchError` unless `fn` gives the same results, and leaves the same values in
    variables, op by op and traced. The error names the first op that differs, and its line.

    `fn` is called several times. Variables and random generators are put back after each call.
    """
    traced = fn if isinstance(fn, Function) else Function(fn)
    keys: dict[Hashable, int] = {}

    def outcome(function: Callable[..., Any], fuse: bool, log: _Log | None) -> dict[Any, Any]:
        with EagerContext(fuse), _Undoing() as state, log or contextlib.nullcontext():
            leaves, structure = nest.flatten(function(*args, **kwargs))
        results = {
            f"result{path}": x for path, x in zip(nest.paths(structure), leaves, strict=True)
        }
        return results | state.final

    expected = outcome(fn, False, plain := _Log(keys, needs_source=True))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* cannot be replayed")
        for _ in range(3):  # two recordings, then a replay
            actual = outcome(traced, True, None)
            wrong = [
                key for key in expected | actual if _differs(expected.get(key), actual.get(key))
            ]
            if wrong:
                outcome(traced, True, fused := _Log(keys, needs_source=False))
                raise _mismatch(wrong, expected, actual, plain, fused)


def _mismatch(
    wrong: list[Any], expected: dict[Any, Any], actual: dict[Any, Any], plain: _Log, fused: _Log
) -> MismatchError:
    what = wrong[0] if isinstance(wrong[0], str) else f"a variable of {wrong[0].spec}"
    message = f"{what} {_differs(expected.get(wrong[0]), actual.get(wrong[0]))}"
    counterparts = collections.defaultdict(list)
    for step in fused.steps.values():
        counterparts[step.key].append(step.output)
    steps = _leading_to([expected.get(key) for key in wrong], plain)
    for step in steps:
        differences = [_differs(step.output, x) for x in counterparts[step.key]]
        if all(differences):
            how = differences[0] if differences else "runs only op by op"
            return MismatchError(
                f"the first op to differ is {step.op}, which {how}; {message}", step.line
            )
    if steps:  # keeping every output changes what is fused, and has hidden the difference
        return MismatchError(f"{steps[-1].op} differs only when fused: {message}", steps[-1].line)
    return MismatchError(message)


def _leading_to(values: list[Any], log: _Log) -> list[_Step]:
    needed, steps = {x.serial for x in values if isinstance(x, Tensor)}, []
    for serial, step in reversed(log.steps.items()):
        if serial in needed:
            needed.update(step.inputs)
            steps.append(step)
    return steps[::-1]


def _differs(expected: Any, actual: Any) -> str | None:
    """How, unless they are equal. Floats may differ by the root of their precision, relative to the
    largest element: fusion changes the rounding.
    """
    arrays = Tensor | np.ndarray | np.generic | float
    if not (isinstance(expected, arrays) and isinstance(actual, arrays)):
        comparable = type(expected) is not type(actual) or isinstance(expected, int | str)
        unequal = comparable and (type(expected) is not type(actual) or expected != actual)
        return f"is {expected!r} op by op and {actual!r} traced" if unequal else None
    a, b = (x.numpy() if isinstance(x, Tensor) else np.asarray(x) for x in (expected, actual))
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return f"is {a.dtype}{a.shape} op by op and {b.dtype}{b.shape} traced"
    close = a == b
    if jnp.issubdtype(a.dtype, jnp.inexact):
        tolerance, wide = float(jnp.finfo(a.dtype).eps) ** 0.5, a.astype(np.complex128)
        scale = max(np.abs(wide[np.isfinite(wide)]).max(initial=0), _SMALLEST_SCALE)
        close = np.isclose(wide, b.astype(wide.dtype), 0, tolerance * scale, equal_nan=True)
    if close.all():
        return None
    at = tuple(map(int, np.unravel_index(close.argmin(), a.shape)))
    return f"gives {a[at]!s} op by op and {b[at]!s} traced" + (f" at index {at}" if at else "")
