"""Runs the Python of custom gradients in the midst of a backward pass that is a cached graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import jax.numpy as jnp

from gradients.backward import Gradients
from gradients.joint import Flags
from gradients.record import Entry
from unified.core.context import AbstractContext
from unified.core.op import Attrs, Op
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor

Closure: TypeAlias = Callable[[Gradients, Flags], Gradients]
# The needed inputs for which a closure gives None, each as its entry's key and its position.
Absent: TypeAlias = frozenset[tuple[int, int]]


def _call_closure(
    *gradients: Any, key: int, arrived: Flags, need: Flags, specs: tuple[TensorSpec | None, ...]
) -> list[Any]:
    return [jnp.zeros(spec.shape, spec.dtype) for spec in specs if spec]  # only ever for its specs


CALL_CLOSURE = Op("call_closure", _call_closure, internal=True)


def ask_later(absent: Absent, entry: Entry, arrived: Gradients, need: Flags) -> Gradients:
    """While the backward pass is traced: leave an op in the closure's place."""
    specs = tuple(
        spec if need[i] and (entry.key, i) not in absent else None
        for i, spec in enumerate(entry.specs[: entry.attrs[0]])
    )
    outputs = CALL_CLOSURE.apply(
        *[gradient for gradient in arrived if gradient is not None],
        key=entry.key,
        arrived=tuple(gradient is not None for gradient in arrived),
        need=need,
        specs=specs,
    )
    return spread(outputs, [*map(bool, specs), *[False] * (entry.arity - len(specs))])


def spread(tensors: Sequence[Tensor], present: Sequence[bool]) -> list[Tensor | None]:
    """The tensors where `present` is true, and None between them."""
    remaining = iter(tensors)
    return [next(remaining) if flag else None for flag in present]


class WrongGuess(Exception):
    """The graph was traced for other gradients being None than those that are."""


class Answers(AbstractContext):
    """Calls each closure in place of the op that stands for it, and once at most."""

    def __init__(self, closures: Mapping[int, Closure]) -> None:
        self._closures = closures
        self._answers: dict[int, Gradients] = {}
        self.absent: set[tuple[int, int]] = set()

    def _answer(self, key: int, arrived: Gradients, need: Flags) -> Gradients:
        if key not in self._answers:
            answer = self._answers[key] = self._closures[key](arrived, need)
            self.absent.update((key, i) for i, x in enumerate(answer) if need[i] and x is None)
        return self._answers[key]

    def ask(self, entry: Entry, arrived: Gradients, need: Flags) -> Gradients:
        answer = self._answer(entry.key, arrived, need)
        return [*answer, *[None] * (entry.arity - len(answer))]

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        if op is not CALL_CLOSURE:
            return self.parent.execute(op, inputs, attrs)
        key, arrived, need, specs = attrs
        answer = self._answer(key, spread(inputs, arrived), need)
        if [x is None for x in answer] != [spec is None for spec in specs]:
            raise WrongGuess
        return [x for x in answer if x is not None]
