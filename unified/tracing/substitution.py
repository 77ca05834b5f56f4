"""Contexts in which variables have other values."""

from collections.abc import Mapping, Sequence
from typing import Any

from unified.core.context import VARIABLE_CREATED, AbstractContext
from unified.core.tensor import Tensor
from unified.core.variable import Variable


class Substitution(AbstractContext):
    """Reads of some variables give these values, and the variables themselves stay as they are.

    A write to one of them lasts until the context ends, or goes to the substitute if that is a
    variable too.
    """

    def __init__(self, values: Mapping[Variable, Tensor]) -> None:
        self._values = dict(values)

    def read(self, variables: Sequence[Variable]) -> Sequence[Tensor]:
        values = [self._values.get(variable, variable) for variable in variables]
        outside = [x for x in values if isinstance(x, Variable)]
        if not outside:
            return values
        read = iter(self.parent.read(outside))
        return [next(read) if isinstance(x, Variable) else x for x in values]

    def write(
        self, variables: Sequence[Variable], values: Sequence[Tensor], later_checks: int = 0
    ) -> None:
        outside = {}
        for variable, value in zip(variables, values, strict=True):
            target = self._target(variable)
            if isinstance(target, Variable):
                outside[target] = value
            else:
                self._values[variable] = value
        if outside:
            self.parent.write(list(outside), list(outside.values()), later_checks)

    def _target(self, variable: Variable) -> Tensor | None:
        """The variable to which a write goes on; anything else keeps the write here."""
        return self._values.get(variable, variable)


class Rehearsal(Substitution):
    """Keeps every write to itself, so that code run again starts from the same state.

    Variables made inside it are left alone: they are being initialised.
    """

    def __init__(self, values: Mapping[Variable, Tensor] | None = None) -> None:
        super().__init__(values or {})
        self._created: set[Variable] = set()

    def notify(self, event: str, subject: Any = None) -> None:
        if event == VARIABLE_CREATED:
            self._created.add(subject)
        self.parent.notify(event, subject)

    def _target(self, variable: Variable) -> Tensor | None:
        return variable if variable in self._created else None
