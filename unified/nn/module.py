"""Modules: objects that hold variables and other modules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import jax

from unified.core.convert import TensorLike, as_tensor
from unified.core.errors import ArgumentError, Error
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import Variable
from unified.tracing.function import Function


class Buffer(Variable):
    """State that a module saves and never trains, such as a running mean."""

    __slots__ = ()

    def __init__(self, value: TensorLike, trainable: bool = False, dtype: Any = None) -> None:
        super().__init__(value, False, dtype)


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


class Mismatch(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """Subclass it and define `forward`.

    Variables and modules are found in its attributes, also inside lists, tuples and dicts.
    """

    training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def _members(self) -> Iterable[tuple[Any, Any]]:
        """The names and values among which to look for variables and modules."""
        return vars(self).items()

    def _search(self, modules: dict[str, Module] | None = None) -> dict[str, Variable]:
        """Every variable under each of its names; each module, once, goes into `modules`."""
        variables: dict[str, Variable] = {}
        _search(self._members(), "", variables, {} if modules is None else modules, [self])
        return variables

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        """This module, named "", and all those inside it, each once."""
        modules: dict[str, Module] = {"": self}
        self._search(modules)
        return iter(_unique(modules).items())

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def named_parameters(self) -> Iterator[tuple[str, Variable]]:
        """Every variable but the buffers, frozen or not. A tied one comes once."""
        return iter(self.parameter_dict().items())

    def parameter_dict(self) -> dict[str, Variable]:
        return _unique({name: x for name, x in self._search().items() if not isinstance(x, Buffer)})

    def parameters(self) -> list[Variable]:
        return list(self.parameter_dict().values())

    def named_buffers(self) -> Iterator[tuple[str, Variable]]:
        return (item for item in _unique(self._search()).items() if isinstance(item[1], Buffer))

    def state_dict(self) -> dict[str, Tensor]:
        """The values of all variables now, by dotted name. Training on does not change them."""
        return {name: as_tensor(variable) for name, variable in self._search().items()}

    def load_state_dict(self, state: Mapping[str, TensorLike], strict: bool = True) -> Mismatch:
        """Assign the variables by name. If anything does not fit, none is changed."""
        variables = self._search()
        given = {variables[name] for name in state if name in variables}
        mismatch = Mismatch(
            [name for name, variable in variables.items() if variable not in given],
            [name for name in state if name not in variables],
        )
        if strict and any(mismatch):
            raise ArgumentError(
                f"the state does not fit {type(self).__name__}: missing {mismatch.missing_keys}, "
                f"unexpected {mismatch.unexpected_keys}"
            )
        values = {}
        for name in filter(variables.__contains__, state):
            variable, value = variables[name], state[name]
            try:
                values[variable] = variable.fitted(value, exact_shape=True)
            except Error as error:
                raise type(error)(f"{name}: {error.args[0]}") from None
        current.context.write(list(values), list(values.values()))
        return mismatch

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and in every module inside; dropout and batch norm read it."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    def freeze(self) -> Self:
        """Tapes stop watching the parameters, so their gradients are None."""
        for parameter in self.parameters():
            parameter.trainable = False
        return self

    def unfreeze(self) -> Self:
        for parameter in self.parameters():
            parameter.trainable = parameter.dtype.kind not in "biu"
        return self

    def extra_repr(self) -> str:
        """The settings to print: by default, the public attributes that are plain values."""
        return ", ".join(
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if isinstance(value, int | float | str | tuple)
            and name != "training"
            and not name.startswith("_")
            and not any(isinstance(x, Module | Tensor) for x in jax.tree.leaves(value))
        )

    def __repr__(self) -> str:
        lines, parents = [], [""]
        for name, module in self.named_modules():
            while len(parents) > 1 and not name.startswith(parents[-1]):
                parents.pop()
            title = f"{name.removeprefix(parents[-1])}: " if name else ""
            indent = "  " * len(parents) if name else ""
            lines.append(f"{indent}{title}{type(module).__name__}({module.extra_repr()})")
            parents += [f"{name}."] * bool(name)
        return "\n".join(lines)


_PLAIN = {int, float, bool, str, type(None)}


def _search(
    members: Iterable[tuple[Any, Any]],
    prefix: str,
    variables: dict[str, Variable],
    modules: dict[str, Module],
    ancestors: list[Any],
) -> None:
    for key, value in members:
        if type(value) in _PLAIN:
            continue
        if isinstance(value, Variable):
            variables[f"{prefix}{key}"] = value
            continue
        inner: Iterable[tuple[Any, Any]]
        if (module := as_module(value)) is not None:
            value, inner = module, module._members()
        elif isinstance(value, list | tuple):
            inner = enumerate(value)
        elif isinstance(value, dict):
            inner = value.items()
        else:
            continue
        if id(value) not in map(id, ancestors):  # a child may point back to its parent
            if module is not None:
                modules[f"{prefix}{key}"] = module
            _search(inner, f"{prefix}{key}.", variables, modules, [*ancestors, value])


def _unique(named: dict[str, Any]) -> dict[str, Any]:
    if len(set(map(id, named.values()))) == len(named):
        return named
    first = {id(value): name for name, value in reversed(named.items())}
    return {name: value for name, value in named.items() if first[id(value)] == name}


def as_module(x: Any) -> Module | None:
    """`x`, or what it traces, if that is a module."""
    x = x.__wrapped__ if type(x) is Function else x
    return x if isinstance(x, Module) else None
