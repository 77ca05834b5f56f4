"""`un.function`: skip the Python when it would record the same graph."""

import collections
import copy
import dataclasses
import functools
import inspect
import types
import warnings
from collections.abc import Callable, Hashable
from typing import Any, overload

import numpy as np

from unified.core.context import AbstractContext, RootContext
from unified.core.errors import TraceError
from unified.core.monitoring import TRACES
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.graph.graph import Graph
from unified.tracing.arguments import Arguments
from unified.tracing.context import TracingContext, trace
from unified.tracing.frames import FrameLog, Names, Obstacle
from unified.tracing.guards import Snapshot, Unguarded, same
from unified.tracing.purity import Origin, origin
from unified.tracing.watcher import Watcher


@dataclasses.dataclass(eq=False)
class Trace:
    """A graph and the state that it is right for. It is replayed once a second call confirms it."""

    graph: Graph
    snapshot: Snapshot
    pinned: dict[int, Tensor]  # arguments that the function can also reach in another way
    differentiable: bool
    confirmed: bool = False

    def fits(self, tensors: list[Tensor]) -> bool:
        if self.pinned and any(tensors[i] is not tensor for i, tensor in self.pinned.items()):
            return False
        return self.snapshot.holds()


@dataclasses.dataclass
class Case:
    """All that is known about the calls with one key."""

    objects: list[Any]  # held, because the key has only their ids
    names: Names = dataclasses.field(default_factory=Names)
    traces: list[Trace] = dataclasses.field(default_factory=list)
    unsettled: bool = False  # the last call did something that is fine once, as initialisation
    eager: bool = False


class History(Unguarded):
    def __init__(self) -> None:
        self.cases: dict[Hashable, Case] = {}
        self.traces = 0
        self.events: collections.deque[str] = collections.deque(maxlen=100)
        self.warned = False


class Function:
    """A function whose calls are replayed from a graph whenever that gives the same result."""

    def __init__(self, fn: Callable[..., Any], strict: bool = False, max_traces: int = 32) -> None:
        functools.update_wrapper(self, fn, updated=())
        self.__wrapped__, self._strict, self._max_traces = fn, strict, max_traces
        self._history = History()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        context = current.context
        if _is_tracing(context):  # the trace outside must see what this function reads
            return self.__wrapped__(*args, **kwargs)
        arguments = Arguments(args, kwargs)
        case = self._history.cases.get(arguments.key)
        found = None
        for known in case.traces if case else ():
            if known.fits(arguments.tensors):
                found = known
                break
        if case and found and found.confirmed:
            if not (found.differentiable or isinstance(context, RootContext)):
                return self.__wrapped__(*args, **kwargs)
            case.unsettled = False
            context.cut()
            result = found.graph.replay(arguments.tensors)
            context.cut()
            return result
        if not found and not (case and case.eager) and self._history.traces >= self._max_traces:
            what = f"needs over {self._max_traces} traces, as its arguments or state keep changing"
            self._fall_back(Obstacle(what, self._line))
        elif not (case and case.eager):
            case = case or self._history.cases.setdefault(arguments.key, Case(arguments.objects))
            return self._record(case, found, arguments)
        return self.__wrapped__(*args, **kwargs)

    def _record(self, case: Case, earlier: Trace | None, arguments: Arguments) -> Any:
        fn, log, watcher = self.__wrapped__, FrameLog(), Watcher(arguments.tensors)
        roots = [fn, *arguments.objects]
        if (
            isinstance(fn, types.FunctionType)
            and origin(fn.__globals__.get("__name__")) is Origin.USER
        ):
            case.names.add({fn.__code__: fn.__globals__})  # so that the first call is checked too
        before = earlier.snapshot if earlier else Snapshot(roots, case.names, self._line)
        if not earlier:
            self._count_trace(case, arguments)
        current.context.cut()
        with watcher, log.listening():
            result, changed_arguments = arguments.call(fn)
        current.context.cut()

        new_code, change = case.names.add(log.codes), before.change()
        after = Snapshot(roots, case.names, self._line) if new_code or change else before
        obstacle = watcher.obstacle or log.obstacle or after.obstacle
        if changed_arguments:
            obstacle = Obstacle("changes a container among its arguments", self._line)
        doubt = watcher.creation or (obstacle if log.imported else None)
        if change and not doubt and not obstacle:
            doubt = change._replace(what=f"changes {change.what}")
        if earlier in case.traces:
            case.traces.remove(earlier)
        if not obstacle and not watcher.creation:
            pinned = {i: x for i, x in enumerate(arguments.tensors) if x.serial in after.tensors}
            latest = Trace(watcher.recording.finish(result), after, pinned, watcher.differentiable)
            if earlier and after is before:
                latest.confirmed = _same_graph(earlier.graph, latest.graph)
                if not latest.confirmed:
                    doubt = Obstacle(
                        "does something else each time from the same state", self._line
                    )
            if not any(known.fits(arguments.tensors) for known in case.traces):
                case.traces.append(latest)
        if doubt:
            obstacle = doubt if case.unsettled else None
        case.unsettled = bool(doubt)
        if obstacle:
            self._fall_back(obstacle)
            case.eager = True
        return result

    def _count_trace(self, case: Case, arguments: Arguments) -> None:
        TRACES.increment()
        self._history.traces += 1
        change = case.traces[-1].snapshot.change() if case.traces else None
        specs = ", ".join(str(x.spec) for x in arguments.tensors)
        why = f"{change.what} changed ({change.line})" if change else f"new arguments ({specs})"
        self._history.events.append(f"trace {self._history.traces}: {why}")

    def _fall_back(self, obstacle: Obstacle) -> None:
        message = f"{self._name} cannot be replayed: it {obstacle.what}"
        event = f"runs eagerly: it {obstacle.what} ({obstacle.line})"
        if event not in self._history.events:
            self._history.events.append(event)
        if self._strict:
            raise TraceError(message, obstacle.line)
        if not self._history.warned:
            self._history.warned = True
            file, _, line = obstacle.line.rpartition(":")
            text = f"{message} (at {obstacle.line}). It runs eagerly, with the same results."
            warnings.warn_explicit(text, UserWarning, file, int(line))

    @property
    def _name(self) -> str:
        return getattr(self.__wrapped__, "__name__", type(self.__wrapped__).__name__)

    @property
    def _line(self) -> str:
        fn: Any = inspect.unwrap(getattr(self.__wrapped__, "func", self.__wrapped__))
        code = getattr(getattr(fn, "forward", fn), "__code__", None)
        return f"{code.co_filename}:{code.co_firstlineno}" if code else f"<{self._name}>:0"

    def graph(self, *args: Any, **kwargs: Any) -> Graph:
        """The graph for arguments like these, with a parameter for each tensor. Nothing runs."""
        arguments = Arguments(args, kwargs)
        return trace(
            lambda *tensors: arguments.replaced(tensors).call(self.__wrapped__)[0],
            [x.spec for x in arguments.tensors],
        )

    def explain(self) -> str:
        """Why each trace was made, and why any calls run eagerly."""
        return "\n".join(self._history.events) or "not called yet"

    def _wrapping(self, fn: Callable[..., Any]) -> "Function":
        return Function(fn, self._strict, self._max_traces)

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


class _Methods(Unguarded):
    def __init__(self) -> None:
        self.functions: dict[Function, Function] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Methods, ()  # a copy of the instance traces afresh


def _is_tracing(context: AbstractContext) -> bool:
    while not isinstance(context, RootContext | Watcher):
        context = context.parent
    return isinstance(context, Watcher | TracingContext)


def _same_graph(a: Graph, b: Graph) -> bool:
    def outline(graph: Graph) -> tuple[Any, ...]:
        variables = [graph.reads, *(writes.variables for writes in graph.writes)]
        return (
            [[variable.serial for variable in group] for group in variables],
            [writes[1:] for writes in graph.writes],
            (graph.program, graph.program_inputs, graph.host_calls, graph.results, graph.structure),
            [x.spec for x in graph.captures],
        )

    def same_value(x: Tensor, y: Tensor) -> bool:
        if x is y or x.buffer is None or y.buffer is None:
            return x is y
        return np.asarray(x.buffer, x.dtype).tobytes() == np.asarray(y.buffer, y.dtype).tobytes()

    return (
        outline(a) == outline(b)
        and all(map(same, a.constants, b.constants))
        and all(map(same_value, a.captures, b.captures))
    )


@overload
def function(fn: Callable[..., Any], *, strict: bool = ..., max_traces: int = ...) -> Function: ...
@overload
def function(
    *, strict: bool = ..., max_traces: int = ...
) -> Callable[[Callable[..., Any]], Function]: ...
def function(fn: Any = None, *, strict: bool = False, max_traces: int = 32) -> Any:
    """Makes a function, method or module faster to call, and changes nothing else.

    The first two calls with new arguments run the Python and record it. Later calls replay the
    recording, for as long as all that the code could read is unchanged. Code that cannot be
    replayed runs eagerly, with one warning; with `strict`, it raises `TraceError` instead. So does
    code that would need more than `max_traces` traces.
    """
    if fn is None:
        return functools.partial(function, strict=strict, max_traces=max_traces)
    return Function(fn, strict, max_traces)
