"""Library functions made of several ops, which cost as little to call as one."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from unified.core.convert import as_tensor
from unified.core.spec import TensorSpec
from unified.core.thread import current
from unified.graph.graph import Graph
from unified.tracing.context import trace

Result = TypeVar("Result")


def composite(function: Callable[..., Result]) -> Callable[..., Result]:
    """Traces `function` once for each set of specs and options, and replays it from then on.

    Positional arguments are tensors or None. Options are keywords, and hashable. The function must
    depend on nothing else, and so must not hold a range check, which knows its caller's line.
    """

    @functools.lru_cache(maxsize=512, typed=True)
    def graph(specs: tuple[TensorSpec | None, ...], modes: Any, /, **options: Any) -> Graph:
        return trace(functools.partial(function, **options), specs)

    @functools.wraps(function)
    def replay(*inputs: Any, **options: Any) -> Any:
        tensors: list[Any] = []
        specs: list[TensorSpec | None] = []
        for x in inputs:
            if x is None:
                specs.append(None)
            else:
                x = as_tensor(x)
                tensors.append(x)
                specs.append(x.spec)
        return graph(tuple(specs), current.modes(), **options).replay(tensors)

    return replay
