"""The kinds of variable that a module holds, and values that are listed by parameter."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, ClassVar, Self

import jax

from unified.core.convert import TensorLike
from unified.core.dtypes import FLOAT
from unified.core.errors import ArgumentError
from unified.core.variable import Variable
from unified.tracing.objects import Unguarded


class Parameter(Variable):
    """A variable, under PyTorch's names. A plain `un.Variable` in a module is a parameter too."""

    __slots__ = ()

    def __init__(self, data: TensorLike, requires_grad: bool = True, dtype: Any = None) -> None:
        super().__init__(data, requires_grad, dtype)

    @property
    def requires_grad(self) -> bool:
        return self.trainable

    @requires_grad.setter
    def requires_grad(self, trainable: bool) -> None:
        self.trainable = trainable and self.spec.kind >= FLOAT


class Buffer(Variable):
    """State that a module never trains, such as a running mean. It is saved if `persistent`."""

    __slots__ = ("persistent",)

    def __init__(self, data: TensorLike, persistent: bool = True, dtype: Any = None) -> None:
        super().__init__(data, False, dtype)
        self.persistent = persistent

    def __copy__(self) -> Self:
        return type(self)(self, self.persistent)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.numpy(), self.persistent)


def variable_like(variable: Variable, value: TensorLike) -> Variable:
    """A new variable of the same kind that holds `value`."""
    flag = variable.persistent if isinstance(variable, Buffer) else variable.trainable
    return type(variable)(value, flag)


class Replaced(Unguarded):
    """The variables that `Module.astype` has replaced since this object was made."""

    _log: ClassVar[list[int]] = []  # serial numbers

    def __init__(self) -> None:
        self._seen = len(self._log)
        self._serials: set[int] = set()

    @classmethod
    def note(cls, variables: Iterable[Variable]) -> None:
        cls._log.extend([x.serial for x in variables])

    def refuse(self, used: Collection[Variable], held: Iterable[Variable], holder: str) -> None:
        """Raise if any of `used` is one. They are among `held`, which is searched once a cast."""
        if self._seen != (end := len(self._log)):
            self._serials |= {x.serial for x in held}.intersection(self._log[self._seen : end])
            self._seen = end
        if self._serials and any(x.serial in self._serials for x in used):
            raise ArgumentError(
                f"this {holder} holds variables that astype has since replaced in their model; "
                f"cast the model first, and then make the {holder}"
            )


class ByParameter(dict[str, Any]):
    """Values by parameter name, such as a module's gradients, that also know their variables."""

    def __init__(self, variables: Mapping[str, Variable], values: Iterable[Any]) -> None:
        super().__init__(zip(variables, values, strict=True))
        self.variables = variables


class _Variables:
    """As static data of a tree, which is compared with `==`: tensors' own would not give a bool."""

    def __init__(self, variables: Mapping[str, Variable]) -> None:
        self.variables, self._names = variables, tuple(variables)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Variables) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._names)

    def _key(self) -> list[tuple[str, int]]:
        return [(name, variable.serial) for name, variable in self.variables.items()]


jax.tree_util.register_pytree_node(
    ByParameter,
    lambda x: (list(x.values()), _Variables({name: x.variables[name] for name in x})),
    lambda static, values: ByParameter(static.variables, values),
)
