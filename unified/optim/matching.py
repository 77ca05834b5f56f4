"""Finds the variables in what an optimizer is given, and which gradient belongs to which."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from unified.core.errors import ArgumentError, DTypeError
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.nn.module import as_module
from unified.nn.parameters import ByParameter
from unified.tracing.objects import Unguarded


def _leaves(nest: Any, path: str = "") -> Iterator[tuple[str | Variable, Any]]:
    """Each leaf with its dotted path, or with its variable where the nest knows that."""
    items: Iterable[tuple[Any, Any]]
    if isinstance(nest, ByParameter):
        yield from ((nest.variables.get(name, name), leaf) for name, leaf in nest.items())
        return
    if (module := as_module(nest)) is not None:
        items = module.named_parameters()
    elif isinstance(nest, Mapping):
        items = nest.items()
    elif dataclasses.is_dataclass(nest):
        items = ((field.name, getattr(nest, field.name)) for field in dataclasses.fields(nest))
    elif isinstance(nest, Iterable) and not hasattr(nest, "dtype") and not isinstance(nest, str):
        items = enumerate(nest)
    else:
        yield path[:-1], nest
        return
    for key, child in items:
        yield from _leaves(child, f"{path}{key}.")


def variables_in(params: Any) -> dict[str, Variable]:
    """By dotted path."""
    found = {str(path): leaf for path, leaf in _leaves(params) if leaf is not None}
    for path, leaf in found.items():
        if not isinstance(leaf, Variable):
            what = "a tensor, which cannot change" if isinstance(leaf, Tensor) else repr(leaf)
            raise DTypeError(f"an optimizer updates variables, but {path or 'params'!r} is {what}")
    return found


class Matcher(Unguarded):
    """Gradients may come by variable, nested as the parameters were, or in one flat list."""

    def __init__(self) -> None:
        self.paths: dict[Variable, str] = {}  # each parameter's first
        self._in_order: list[Variable] = []
        self._variables: dict[str | Variable, Variable] = {}

    def add(self, named: Mapping[str, Variable]) -> None:
        for path, variable in named.items():
            self.paths.setdefault(variable, path)
            self._in_order.append(variable)
            self._variables[path] = self._variables[variable] = variable

    def __call__(self, grads: Any) -> dict[Variable, Any]:
        """The gradients that are not None."""
        if type(grads) in (list, tuple) and _FLAT.issuperset(map(type, grads)):
            if len(grads) != len(self._in_order):
                raise ArgumentError(
                    f"got {len(grads)} gradients for {len(self._in_order)} parameters"
                )
            pairs: Iterable[tuple[Any, Any]] = zip(self._in_order, grads, strict=True)
        elif type(grads) is ByParameter:
            pairs = zip(map(grads.variables.get, grads, grads), grads.values(), strict=True)
        elif as_module(grads) is not None:
            raise DTypeError("step takes gradients, not a module: tape.gradient(loss, model)")
        else:
            pairs = _leaves(grads)
        try:
            return {self._variables[key]: grad for key, grad in pairs if grad is not None}
        except KeyError as error:
            key = error.args[0]
            if key == "":
                raise DTypeError(
                    f"step takes gradients, not one {type(grads).__name__}: "
                    "tape.gradient(loss, model)"
                ) from None
            name = f"a variable of {key.spec}" if isinstance(key, Variable) else repr(key)
            raise ArgumentError(
                f"the gradient for {name} matches no parameter of this optimizer; take gradients "
                "only for what it was given, or freeze the rest. After astype, make it again"
            ) from None


_FLAT = {Tensor, type(None)}
