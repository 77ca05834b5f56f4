"""Library functions made of several ops, which cost as little to call as one."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from unified.core.convert import as_tensor
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.graph.graph import Graph
from unified.tracing.context import trace

Result = TypeVar("Result")
# From a call's number of positional arguments, its keywords and all its values, to the values that
# the function is to get.
Convert: TypeAlias = Callable[[int, Sequence[str], Sequence[Any]], Sequence[Any]]

_MAX_TRACES = 512


def _positional_as_tensors(count: int, keywords: Sequence[str], values: Sequence[Any]) -> list[Any]:
    return [x if x is None or i >= count else as_input(x) for i, x in enumerate(values)]


def as_input(x: Any) -> Tensor:
    return x if isinstance(x, Tensor) else as_tensor(x)


def composite(
    function: Callable[..., Result], convert: Convert = _positional_as_tensors
) -> Callable[..., Result]:
    """Traces `function` once for each set of specs and options, and replays it from then on.

    Positional arguments are tensors or None. Options are keywords, and hashable. The function must
    depend on nothing else, and so must not hold a range check, which knows its caller's line.
    """
    runners: dict[tuple[Any, ...], Callable[[list[Tensor]], Any]] = {}

    @functools.wraps(function)
    def replay(*args: Any, **kwargs: Any) -> Any:
        values = (*args, *kwargs.values()) if kwargs else args
        key: list[Any] = [current.modes(), *kwargs]
        tensors: list[Any] = []
        for x in values:
            if type(x) is Tensor:
                tensors.append(x)
                key.append(x.spec)
            elif isinstance(x, Tensor):
                tensors += current.context.read((x,))  # type: ignore[arg-type]
                key.append(x.spec)
            else:
                key += type(x), x
        try:
            run = runners[tuple(key)]
        except (KeyError, TypeError):  # an array or a list is not hashable
            run = None
        if run is None:
            converted = convert(len(args), tuple(kwargs), values)
            if any(map(operator.is_not, converted, values)):
                return _call(replay, converted, kwargs)
            if len(runners) >= _MAX_TRACES:
                runners.clear()
            run = runners[tuple(key)] = _runner(_traced(function, values, kwargs))
        return run(tensors)

    return replay


def _call(function: Callable[..., Any], values: Sequence[Any], keywords: Any) -> Any:
    count = len(values) - len(keywords)
    return function(*values[:count], **dict(zip(keywords, values[count:], strict=True)))


def _traced(function: Callable[..., Any], values: Sequence[Any], keywords: Any) -> Graph:
    def on_tensors(*inputs: Tensor | None) -> Any:
        pairs = zip(inputs, values, strict=True)
        return _call(function, [option if x is None else x for x, option in pairs], keywords)

    return trace(on_tensors, [x.spec if isinstance(x, Tensor) else None for x in values])


def _runner(graph: Graph) -> Callable[[list[Tensor]], Any]:
    """Most of these graphs are one program, from some of the arguments to one tensor."""
    program, take = graph.program, graph.take_inputs
    has_state = graph.reads or graph.captures or graph.host_calls or graph.writes
    if has_state or graph.structure is not None or graph.results != (len(graph.parameters),):
        return graph.replay
    return lambda tensors: current.context.call(program, take(tensors))[0]
