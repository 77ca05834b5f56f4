"""The op that calls Python."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from unified.core.convert import from_host
from unified.core.errors import TraceError
from unified.core.op import Attrs, Op
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import current


def _cannot_compile(
    *inputs: Any, action: Callable[..., Any], results: tuple[TensorSpec, ...]
) -> NoReturn:
    raise TraceError(f"{action} runs on the host, so it cannot be part of a JAX function")


def unwatched(context: Any, function: Callable[..., Any], *args: Any) -> Any:
    """Call it directly under this eager context. No tape or trace sees in: a replay calls again."""
    outer, profiler = current.context, sys.getprofile()
    is_ours = getattr(profiler, "__module__", "").startswith("unified.")
    try:
        current.context = context
        if is_ours:
            sys.setprofile(None)
        return function(*args)
    finally:
        current.context = outer
        if is_ours:
            sys.setprofile(profiler)


class Callback(Op):
    """`action` takes a NumPy array for each input, and returns one for each spec in `results`.

    It runs on the thread that called the op or the graph, holding no lock of ours.
    """

    def has_effect(self, attrs: Attrs) -> bool:
        return True

    def infer(self, specs: tuple[TensorSpec, ...], attrs: Attrs) -> tuple[TensorSpec, ...]:
        return attrs[1]

    def run_on_host(self, context: Any, inputs: Sequence[Tensor], attrs: Attrs) -> list[Tensor]:
        action, specs = attrs
        arrays = [x.on_host().copy() for x in inputs]
        results = unwatched(context, action, *arrays)
        return [from_host(x, spec.dtype) for x, spec in zip(results, specs, strict=True)]


CALLBACK = Callback("callback", _cannot_compile)


class _OfScalar(NamedTuple):
    function: Callable[[Any], Any]

    def __call__(self, x: Any) -> list[Any]:
        return [self.function(x.item())]


def host_call_attrs(function: Callable[[Any], Any], spec: TensorSpec) -> Attrs:
    """For a callback that stands for `AbstractContext.on_host`."""
    return _OfScalar(function), (spec,)


def plus_one(count: Any) -> Any:
    """For `on_host`. A loop's body adds on the device instead, and so can still be compiled."""
    return count + 1
