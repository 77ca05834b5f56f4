"""The specs that a function's arguments must fit, some of whose sizes may be unknown."""

import inspect
from collections.abc import Callable
from typing import Any

from unified.core import nest
from unified.core.errors import ArgumentError, DTypeError
from unified.core.spec import TensorSpec, spec_of
from unified.core.tensor import Tensor
from unified.graph.sizing import as_argument, match
from unified.tracing.objects import Unguarded


def parameter_names(fn: Callable[..., Any], count: int) -> list[str]:
    """Those of the first `count` positional parameters."""
    try:
        parameters = list(inspect.signature(getattr(fn, "forward", fn)).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [*names, *(f"arg{i}" for i in range(len(names), count))][:count]


class Signature(Unguarded):
    """An entry for each leading parameter: a spec, a nest of specs, or None for anything."""

    def __init__(self, entries: Any, fn: Callable[..., Any]) -> None:
        self.given = entries
        self.entries = list(entries) if type(entries) in (list, tuple) else [entries]
        if inspect.isfunction(fn) and parameter_names(fn, 1) == ["self"]:
            self.entries.insert(0, None)
        self.names = parameter_names(fn, len(self.entries))
        self._flat = [nest.flatten(entry) for entry in self.entries]
        self._labels = [
            [name + path for path in nest.paths(structure)]
            for name, (_, structure) in zip(self.names, self._flat, strict=True)
        ]
        for leaf in (leaf for leaves, _ in self._flat for leaf in leaves):
            if leaf is not None and not isinstance(leaf, TensorSpec):
                raise DTypeError(f"a signature is made of un.TensorSpec and None, not {leaf!r}")

    def bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any], dict[int, TensorSpec]]:
        """The arguments with tensors for the specs; also, by each one's serial number, the specs
        that have unknown sizes. An unknown rank is replaced by that many unknown sizes.
        """
        values, kwargs = list(args), dict(kwargs)
        while len(values) < len(self.names) and self.names[len(values)] in kwargs:
            values.append(kwargs.pop(self.names[len(values)]))
        sizes: dict[str, Any] = {}
        partial: dict[int, TensorSpec] = {}
        for i, name in enumerate(self.names):
            if self.entries[i] is not None and i < len(values):
                values[i] = self._fitted(i, values[i], sizes, partial)
            elif self.entries[i] is not None and name in kwargs:
                kwargs[name] = self._fitted(i, kwargs[name], sizes, partial)
        return tuple(values), kwargs, partial

    def _fitted(self, i: int, value: Any, sizes: dict[str, Any], partial: dict[int, Any]) -> Any:
        specs, structure = self._flat[i]
        leaves = nest.leaves_like(structure, value)
        if leaves is None:
            raise ArgumentError(
                f"parameter {self.names[i]} is {self.entries[i]}, and got {_specs(value)}"
            )
        for j, (spec, label) in enumerate(zip(specs, self._labels[i], strict=True)):
            if spec is not None:
                x = leaves[j]
                x = leaves[j] = x if type(x) is Tensor else as_argument(x, spec, label)
                match(spec, x.spec, label, sizes)
                if spec is not x.spec:
                    unranked = spec.shape is None
                    partial[x.serial] = spec_of((None,) * x.ndim, x.dtype) if unranked else spec
        return nest.unflatten(structure, leaves)


def _specs(value: Any) -> Any:
    leaves, structure = nest.flatten(value)
    return nest.unflatten(structure, [getattr(x, "spec", type(x).__name__) for x in leaves])
