"""Finds the variables in what an optimizer is given, and which gradient belongs to which."""

import dataclasses
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from unified.core.errors import ArgumentError, DTypeError, listed, warn
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.nn.module import as_module
from unified.nn.parameters import ByParameter, Replaced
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
        self.waiting: set[Variable] = set()  # for their first gradient
        self._replaced = Replaced()

    def add(self, named: Mapping[str, Variable]) -> None:
        for path, variable in named.items():
            self.paths.setdefault(variable, path)
            self._in_order.append(variable)
            self._variables[path] = self._variables[variable] = variable
        self.waiting.update(named.values())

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
        if is_first := any(map(_TRAINABLE, self.waiting)):
            pairs = list(pairs)
        try:
            found = {self._variables[key]: grad for key, grad in pairs if grad is not None}
        except KeyError as error:
            key = error.args[0]
            if key == "":
                raise DTypeError(
                    f"step takes gradients, not one {type(grads).__name__}: "
                    "tape.gradient(loss, model)"
                ) from None
            name = f"a variable of {key.spec}" if isinstance(key, Variable) else repr(key)
            raise ArgumentError(
                f"the gradient for {name} matches no parameter of this optimizer. If the model was "
                "made again or cast with astype, make the optimizer again too; otherwise take "
                "gradients only for what it was given, or freeze the rest"
            ) from None
        self._replaced.refuse(found, self.paths, "optimizer")
        if is_first and found:
            self._report_missing(pairs)
        return found

    def _report_missing(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        """Not an error: a spare head, or an expert that no input chose, rightly has no gradient."""
        absent = dict.fromkeys(self._variables.get(key) for key, grad in pairs if grad is None)
        names = [
            self.paths[x] for x in absent if x is not None and x.trainable and x in self.waiting
        ]
        self.waiting = {x for x in self.waiting if not x.trainable}
        if names:
            warn(
                f"these trainable parameters have had no gradient, so they are not trained: "
                f"{listed(names, 6)}. Compute all of the loss inside the tape's "
                "block; tape.explain(loss, model) says why a gradient is None. If the loss is not "
                "meant to use them, freeze them, or ask for no gradient for them"
            )


_FLAT = {Tensor, type(None)}
_TRAINABLE = operator.attrgetter("trainable")
