"""Builds a function's graph without running it."""

from collections.abc import Callable, Sequence
from typing import Any

from unified.core import nest
from unified.core.convert import as_tensor
from unified.core.errors import ArgumentError, Error
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.graph.graph import Graph
from unified.tracing.arguments import Arguments, is_array
from unified.tracing.context import TracingContext
from unified.tracing.naming import ModuleLog
from unified.tracing.signature import parameter_names

# Example sizes to try where none is given. Large ones come first: `x[:, :5]` should assume that
# there are five columns, while `table[:length]` fails with too large a length and is tried again.
_EXAMPLES = (840, 48, 8, 2)


def build_graph(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    partial: dict[int, TensorSpec],
) -> Graph:
    """A parameter for each tensor, array and spec. `partial` has specs to use for some tensors."""
    names = parameter_names(fn, len(args))
    leaves, structure = nest.flatten((list(args), kwargs))
    labels = [
        name + path
        for name, value in (*zip(names, args, strict=True), *kwargs.items())
        for path in nest.paths(nest.flatten(value)[1])
    ]
    leaves = [as_tensor(x) if is_array(x) else x for x in leaves]

    def attempt(example: int) -> Graph:
        context, modules = TracingContext(example), ModuleLog(fn)

        def parameter(x: Any, label: str) -> Any:
            if type(x) is Tensor:
                return context.add_input(partial.get(x.serial, x.spec), label, x.shape)
            if isinstance(x, TensorSpec) and x.shape is None:
                raise ArgumentError(f"a graph needs the rank of {label}; give a size for each axis")
            return context.add_input(x, label) if isinstance(x, TensorSpec) else x

        args, kwargs = nest.unflatten(structure, list(map(parameter, leaves, labels)))
        with context:
            result = modules.listen_to(lambda: fn(*args, **kwargs))
        return context.finalize(result, modules.names())

    errors = []
    invented = any(isinstance(x, TensorSpec) and not x.is_known for x in leaves)
    for example in _EXAMPLES if invented else _EXAMPLES[:1]:
        try:
            return attempt(example)
        except Error as error:
            errors.append(error)
    raise errors[0]


def general_graphs(
    fn: Callable[..., Any], arguments: Arguments, existing: Any
) -> tuple[Graph, Graph]:
    """Two recordings of a call with unknown sizes, for which its own serve as the examples."""
    graphs: list[Graph] = []
    for _ in range(2):
        context = TracingContext(scope=graphs[0].scope if graphs else None)
        tensors = [
            context.add_input(arguments.partial.get(x.serial, x.spec), None, x.shape)
            for x in arguments.tensors
        ]
        with context:
            result, _ = arguments.replaced(tensors).call(fn)
        graphs.append(context.finalize(result, existing=existing))
    return graphs[0], graphs[1]
