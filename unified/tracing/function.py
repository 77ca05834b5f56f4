"""`un.function`: skip the Python when it would record the same graph."""

import copy
import functools
import sys
import types
from collections.abc import Callable
from typing import Any, overload

from unified.core.context import AbstractContext, RootContext
from unified.core.errors import ArgumentError, DTypeError
from unified.core.spec import TensorSpec
from unified.core.thread import current
from unified.core.variable import NO_TURN
from unified.graph.graph import Graph
from unified.runtime.eager import EagerContext
from unified.tracing.arguments import Arguments
from unified.tracing.building import build_graph
from unified.tracing.context import TracingContext
from unified.tracing.history import History
from unified.tracing.objects import Unguarded
from unified.tracing.signature import Signature
from unified.tracing.watcher import Watcher

_KNOWN: dict[int, TensorSpec] = {}  # no tensor has a spec with unknown sizes


class Function:
    """A function whose calls are replayed from a graph whenever that gives the same result."""

    def __init__(
        self,
        fn: Callable[..., Any],
        signature: Any = None,
        strict: bool = False,
        max_traces: int = 32,
    ) -> None:
        if not callable(fn):
            raise DTypeError(f"un.function takes a function, method or module, not {fn!r}")
        if not isinstance(max_traces, int) or max_traces < 1:
            raise ArgumentError(f"max_traces must be an integer from 1 up, got {max_traces!r}")
        functools.update_wrapper(self, fn, updated=())
        self.__wrapped__ = fn
        self._signature = None if signature is None else Signature(signature, fn)
        self._history = History(fn, strict, max_traces)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        context, history = current.context, self._history
        partial = _KNOWN
        if self._signature:
            args, kwargs, partial = self._signature.bind(args, kwargs)
        if type(context) is not EagerContext and _is_tracing(context):
            # The trace outside must see what this function reads.
            return self.__wrapped__(*args, **kwargs)
        arguments = Arguments(args, kwargs, partial if history.general else _KNOWN)
        case = history.cases.get(arguments.key)
        found, graph = case.find(arguments) if case else (None, None)
        if case and found:
            if not graph:
                return history.record(case, found, arguments)
            if found.differentiable or isinstance(context, RootContext):
                case.unsettled = False
                if type(context) is EagerContext:
                    if graph.turn is NO_TURN:
                        return context.replay(graph, arguments.tensors)
                    with graph.turn:
                        return context.replay(graph, arguments.tensors)
                context.cut()
                result = graph.replay(arguments.tensors)
                context.cut()
                return result
        elif case := history.admit(arguments):
            return history.record(case, None, arguments)
        return self.__wrapped__(*args, **kwargs)

    def graph(self, /, *args: Any, **kwargs: Any) -> Graph:
        """The graph for arguments like these, or else for the signature. Nothing runs.

        It has a parameter for each tensor, array or `TensorSpec`; other arguments are built in.
        """
        partial = _KNOWN
        if self._signature and not (args or kwargs):
            args = tuple(self._signature.entries)
        elif self._signature and not any(isinstance(x, TensorSpec) for x in args):
            args, kwargs, partial = self._signature.bind(args, kwargs)
        return build_graph(self.__wrapped__, args, kwargs, partial)

    def explain(self) -> str:
        """Why each trace was made, and why any calls run eagerly."""
        return "\n".join(self._history.events) or "not called yet"

    @property
    def signature(self) -> Any:
        return self._signature.given if self._signature else None

    @property
    def _options(self) -> tuple[Any, bool, int]:
        return self.signature, self._history.strict, self._history.max_traces

    def _wrapping(self, fn: Callable[..., Any]) -> "Function":
        return Function(fn, *self._options)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None or not isinstance(self.__wrapped__, types.FunctionType):
            return self
        if not hasattr(instance, "__dict__"):
            return types.MethodType(self, instance)
        # Each instance keeps its own traces, and they go when it does.
        bound = vars(instance).setdefault("_traced_methods", _Methods())
        if self not in bound.functions or bound.functions[self].__self__ is not instance:
            bound.functions[self] = self._wrapping(types.MethodType(self.__wrapped__, instance))
        return bound.functions[self]

    def __getattr__(self, name: str) -> Any:
        """A traced module still has its `parameters`, `eval` and so on."""
        if name == "__wrapped__":
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Function":
        return self._wrapping(copy.deepcopy(self.__wrapped__, memo))

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = vars(self).get("__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name  # as a plain function is pickled
        return Function, (self.__wrapped__, *self._options)


class _Methods(Unguarded):
    def __init__(self) -> None:
        self.functions: dict[Function, Function] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Methods, ()  # a copy of the instance traces afresh


def _is_tracing(context: AbstractContext) -> bool:
    """Or whether a context, such as one that reports source lines, must see the Python run."""
    while not isinstance(context, (RootContext, Watcher)):
        if getattr(context, "needs_source", False):
            return True
        context = context.parent
    return isinstance(context, (Watcher, TracingContext))


@overload
def function(
    fn: Callable[..., Any], signature: Any = ..., strict: bool = ..., max_traces: int = ...
) -> Function: ...
@overload
def function(
    *, signature: Any = ..., strict: bool = ..., max_traces: int = ...
) -> Callable[[Callable[..., Any]], Function]: ...
def function(
    fn: Any = None, signature: Any = None, strict: bool = False, max_traces: int = 32
) -> Any:
    """Makes a function, method or module faster to call, and changes nothing else.

    The first two calls with new arguments run the Python and record it. Later calls replay the
    recording, for as long as all that the code could read is unchanged. Code that cannot be
    replayed runs eagerly, with one warning; with `strict`, it raises `TraceError` instead. So does
    code that would need more than `max_traces` traces.

    `signature` has a `TensorSpec`, a nest of them or None for each leading parameter. Arguments
    must fit it, and one graph serves all values of its unknown sizes.
    """
    if fn is None:
        return lambda fn: Function(fn, signature, strict, max_traces)
    return Function(fn, signature, strict, max_traces)
