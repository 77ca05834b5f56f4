"""`un.print` and `un.callback`: Python that runs on every call, in order, traced or not."""

import builtins
import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TextIO

import numpy as np

from unified.control.closures import pinned
from unified.control.nests import Flat
from unified.core import nest
from unified.core.dtypes import KINDS
from unified.core.errors import DTypeError, ShapeError
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.ops.callbacks import CALLBACK


class _Text(str):
    """Shown without quotes, inside a container too."""

    def __repr__(self) -> str:
        return str(self)


@dataclasses.dataclass(frozen=True)
class _Print:
    values: tuple[tuple[nest.Structure, tuple[str | None, ...]], ...]  # None for each tensor
    sep: str
    end: str
    file: TextIO | None
    flush: bool

    def __call__(self, *arrays: Any) -> Sequence[Any]:
        shown = map(str, arrays)
        values = [
            nest.unflatten(structure, [_Text(next(shown) if x is None else x) for x in texts])
            for structure, texts in self.values
        ]
        builtins.print(*values, sep=self.sep, end=self.end, file=self.file, flush=self.flush)
        return ()

    def __repr__(self) -> str:
        return "un.print"


def print(
    *values: Any, sep: str = " ", end: str = "\n", file: TextIO | None = None, flush: bool = False
) -> None:
    """Python's `print`, but a traced function, a loop's body and vmap can hold it.

    Tensors, in nests too, are shown as NumPy shows them, with the values that they have each time.
    """
    tensors, templates = [], []
    for value in values:
        leaves, structure = nest.flatten(value)
        found = [x for x in leaves if isinstance(x, Tensor)]
        texts = tuple(None if isinstance(x, Tensor) else repr(x) for x in leaves) if found else ()
        templates.append((structure, texts) if found else (None, (str(value),)))
        tensors += found
    CALLBACK.apply(*tensors, action=_Print(tuple(templates), sep, end, file, flush), results=())


@dataclasses.dataclass(frozen=True)
class _Call:
    function: Callable[..., Any] = dataclasses.field(compare=False)
    key: Hashable
    arguments: Flat
    results: Flat

    def __call__(self, *arrays: Any) -> Sequence[Any]:
        returned = self.function(*self.arguments.nested(arrays))
        if not self.results.leaves:
            return ()
        got = Flat(returned, _as_array)
        leaves = got.ordered_like(self.results)
        pairs = list(zip(leaves or (), self.results.leaves, strict=False))
        fits = leaves and all(KINDS.get(x.dtype, spec.kind + 1) <= spec.kind for x, spec in pairs)
        if not fits or any(x.shape != spec.shape for x, spec in pairs):
            raise (ShapeError if fits else DTypeError)(
                f"{self} must return {self.results}, as its `result` says, but returned {got}"
            )
        return [x for x, _ in pairs]

    def __repr__(self) -> str:
        return f"the callback {getattr(self.function, '__name__', type(self.function).__name__)}"


def _as_array(x: Any) -> Any:
    return x.numpy() if isinstance(x, Tensor) else np.asarray(x)


def callback(fn: Callable[..., Any], *tensors: Any, result: Any = None) -> Any:
    """Calls `fn` with the tensors' values as NumPy arrays, nested as they are.

    To use what `fn` returns, describe it in `result` with a `TensorSpec` or a nest of them. No
    gradient flows through it. What `fn` raises reaches the caller unchanged.
    """
    if not callable(fn):
        raise DTypeError(f"callback needs a function first, not {type(fn).__name__}")
    arguments, results = Flat(tensors), Flat(result, as_spec)
    action = _Call(*pinned(fn), arguments.outline(), results)
    outputs = CALLBACK.apply(*arguments.tensors(), action=action, results=tuple(results.leaves))
    return results.nested(outputs)


def as_spec(x: Any) -> TensorSpec:
    if not isinstance(x, TensorSpec):
        raise DTypeError(f"expected a TensorSpec or a nest of them, not {type(x).__name__}")
    if not x.is_known:
        raise ShapeError(f"a value from the host needs a known shape, not {x}")
    return x
