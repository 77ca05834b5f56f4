"""Library functions made of several ops, which cost as little to call as one."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from unified.core.convert import as_tensor
from unified.core.tensor import Tensor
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
    def runner(modes: Any, /, *specs: Any, **options: Any) -> Callable[[list[Tensor]], Any]:
        return _runner(trace(functools.partial(function, **options), specs))

    @functools.wraps(function)
    def replay(*inputs: Any, **options: Any) -> Any:
        tensors: list[Any] = []
        key: list[Any] = [current.modes()]
        for x in inputs:
            if x is None:
                key.append(None)
            else:
                if type(x) is not Tensor:
                    x = as_tensor(x)
                tensors.append(x)
                key.append(x.spec)
        return runner(*key, **options)(tensors)

    return replay


def _runner(graph: Graph) -> Callable[[list[Tensor]], Any]:
    """Most of these graphs are one program, from some of the arguments to one tensor."""
    program, take = graph.program, graph.take_inputs
    has_state = graph.reads or graph.captures or graph.host_calls or graph.writes
    if has_state or graph.structure is not None or graph.results != (len(graph.parameters),):
        return graph.replay
    return lambda tensors: current.context.call(program, take(tensors))[0]
