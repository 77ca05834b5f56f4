"""Sizes that are known only when a graph is called.

Each has an example value. Where code asks what arithmetic cannot decide, such as `length <= 64`,
it gets the example's answer, and that answer becomes a condition of the graph.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import jax
import numpy as np

from unified.core import formulas
from unified.core.dtypes import FLOAT, INTEGER, NUMBER_KINDS
from unified.core.errors import LIBRARY_FOLDERS, TraceError, user_line

_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!="}
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Scope:
    """The named sizes of one graph, each at least 1, and the conditions that it relies on."""

    def __init__(self) -> None:
        self.examples: dict[str, int] = {}
        self.conditions: dict[str, str] = {}  # each with the line that needs it
        self.open = True
        self.algebra = jax.export.SymbolicScope()

    def declare(self, name: str, example: int) -> Size:
        self.examples.setdefault(name, example)
        return Size(name, self)

    def near_examples(self) -> Any:
        """An algebra in which JAX answers comparisons as the examples do."""
        bounds = [
            f"{name} {test} {n}" for name, n in self.examples.items() for test in ("<=", ">=")
        ]
        return jax.export.SymbolicScope(bounds)

    def assume(self, left: Any, test: str, right: Any) -> bool:
        answer = bool(formulas.evaluate(f"{left!r} {test} {right!r}", self.examples))
        if self.open:
            condition = f"{left!r} {test if answer else _OPPOSITES[test]} {right!r}"
            self.conditions.setdefault(condition, user_line())
        return answer

    def broken(self, sizes: Mapping[str, Any]) -> str | None:
        """A condition that these sizes do not meet."""
        for condition in list(self.conditions):
            applies = formulas.variables(condition) <= sizes.keys()
            if applies and not formulas.evaluate(condition, sizes):
                return condition
        return None


def _arithmetic(template: str, exact: Callable[[Any, Any], Any] | None, swap: bool = False) -> Any:
    def method(self: Formula, other: Any) -> Any:
        other = other.item() if isinstance(other, np.integer | np.floating) else other
        if not isinstance(other, int | float):
            return NotImplemented
        a, b = (other, self) if swap else (self, other)
        whole = isinstance(a, int) and isinstance(b, int)
        if exact is operator.pow:
            whole = whole and type(b) is int and b >= 0
        if exact and whole:
            return from_jax(exact(to_jax(a), to_jax(b)), self.scope)
        return Real(template.format(*(_operand(x, self.scope) for x in (a, b))), self.scope)

    return method


def _operand(x: Any, scope: Scope) -> str:
    if isinstance(x, Formula) and x.scope is not scope:
        raise TraceError(f"the size {x} belongs to another trace")
    text = repr(x) if isinstance(x, Formula) else repr(x).replace("inf", "1e999")
    return text if text.isidentifier() or text.isdigit() else f"({text})"


def _comparison(test: str) -> Any:
    def method(self: Formula, other: Any) -> Any:
        other = other.item() if isinstance(other, np.integer | np.floating) else other
        if not isinstance(other, int | float):
            return NotImplemented
        if isinstance(self, int) and isinstance(other, int):
            try:
                return _TESTS[test](to_jax(self), to_jax(other))
            except jax.errors.InconclusiveDimensionOperation:
                pass
        return self.scope.assume(self, test, other)

    return method


def _asked_by_user() -> bool:
    frame = sys._getframe(2)
    module = frame.f_globals.get("__name__", "").partition(".")[0]
    ours = frame.f_code.co_filename.startswith(LIBRARY_FOLDERS)
    return not ours and module not in ("weakref", "jax", "functools")


class Formula:
    """A Python number that depends on unknown sizes. Next to a tensor, it acts as numbers do."""

    __slots__ = ("scope", "text")
    __array_ufunc__ = None

    def __init__(self, text: str, scope: Scope) -> None:
        self.text, self.scope = text, scope

    @property
    def example(self) -> Any:
        return formulas.evaluate(self.text, self.scope.examples)

    def __repr__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Formula):
            if other.scope is not self.scope or other.text == self.text:
                return other.scope is self.scope
        elif isinstance(other, np.integer | np.floating):
            other = other.item()
        elif not isinstance(other, int | float):
            return NotImplemented
        # The library compares sizes to find shortcuts, and the long way is right for any size.
        # What it does need is that two sizes agree, or that a remainder is 0.
        needed = isinstance(other, Formula) or other == 0
        agree = self.example == getattr(other, "example", other)
        if self.scope.open and ((needed and agree) or _asked_by_user()):
            return self.scope.assume(self, "==", other)
        return False

    def __hash__(self) -> int:
        if self.scope.open and _asked_by_user():  # a look-up would miss where the number hits
            self._refuse()
        return hash((self.text, id(self.scope)))

    def __bool__(self) -> bool:
        return bool(self > 0 or self < 0)

    def _refuse(self, *_: Any) -> NoReturn:
        raise TraceError(
            f"the size {self} is unknown, so it cannot be a plain number; use x.shape[0] for "
            "len(x), n ** 0.5 for math.sqrt(n), un.arange or un.scan for range, or fix this size"
        )

    __int__ = __float__ = __complex__ = __round__ = __floor__ = __ceil__ = _refuse
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __add__ = __radd__ = _arithmetic("{} + {}", operator.add)
    __mul__ = __rmul__ = _arithmetic("{} * {}", operator.mul)
    __sub__ = _arithmetic("{} - {}", operator.sub)
    __rsub__ = _arithmetic("{} - {}", operator.sub, swap=True)
    __truediv__ = _arithmetic("{} / {}", None)
    __rtruediv__ = _arithmetic("{} / {}", None, swap=True)
    __floordiv__ = _arithmetic("floordiv({}, {})", operator.floordiv)
    __rfloordiv__ = _arithmetic("floordiv({}, {})", operator.floordiv, swap=True)
    __mod__ = _arithmetic("mod({}, {})", operator.mod)
    __rmod__ = _arithmetic("mod({}, {})", operator.mod, swap=True)
    __pow__ = _arithmetic("{} ^ {}", operator.pow)
    __rpow__ = _arithmetic("{} ^ {}", operator.pow, swap=True)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __deepcopy__(self, memo: dict[int, Any]) -> Formula:
        return self


class Size(Formula):
    """An integer, also to `isinstance`, so that code takes the path that it takes for one."""

    __slots__ = ()
    __class__ = property(lambda self: int)
    __index__ = Formula._refuse


class Real(Formula):
    """A float, such as `1 / batch`."""

    __slots__ = ()
    __class__ = property(lambda self: float)


FORMULAS = frozenset({Size, Real})
NUMBER_KINDS.update({Size: INTEGER, Real: FLOAT})


def to_jax(size: Any, algebra: Any = None) -> Any:
    """JAX's own symbolic sizes do the algebra, such as finding that `4 * n // 4` is `n`."""
    if not isinstance(size, Formula):
        return int(size)
    return jax.export.symbolic_shape(size.text, scope=algebra or size.scope.algebra)[0]


def from_jax(size: Any, scope: Scope) -> Any:
    return Size(str(size), scope) if jax.export.is_symbolic_dim(size) else int(size)


def example_of(size: Any) -> Any:
    """A plain number, for a choice that changes only the speed."""
    return size.example if isinstance(size, Formula) else size


def as_integer(x: Any) -> Any:
    """Like `operator.index`, but an unknown size passes."""
    return x if type(x) is Size else operator.index(x)


def sliced_range(size: Any, start: Any, stop: Any, step: int | None) -> tuple[Any, Any, int]:
    """The lowest position, the count and the step of `range(size)[start:stop:step]`."""
    step = 1 if step is None else operator.index(step)
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clipped(bound: Any, default: Any) -> Any:
        if bound is None:
            return default
        bound = bound + size if bound < 0 else bound
        return low if bound < low else high if bound > high else bound

    first, end = clipped(start, low if step > 0 else high), clipped(stop, high if step > 0 else low)
    distance = end - first if step > 0 else first - end
    if distance < 0:
        return 0, 0, 1
    count = (distance + abs(step) - 1) // abs(step)
    if type(count) is int and count < 2:
        return first if count else 0, count, 1
    return first if step > 0 else first + (count - 1) * step, count, step
