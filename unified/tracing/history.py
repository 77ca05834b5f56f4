"""What a traced function knows from its calls so far, and when a recording may be replayed."""

import collections
import dataclasses
import inspect
import textwrap
import threading
import types
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from unified.core import nest
from unified.core.errors import Error, TraceError
from unified.core.monitoring import TRACES
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.graph.graph import Graph
from unified.tracing.arguments import Arguments
from unified.tracing.building import general_graphs
from unified.tracing.frames import Codes, FrameLog, Obstacle, profiled
from unified.tracing.guards import Snapshot
from unified.tracing.objects import Unguarded, nested
from unified.tracing.probes import same
from unified.tracing.purity import Origin, origin
from unified.tracing.watcher import Watcher


@dataclasses.dataclass(eq=False)
class Trace:
    """A graph and the state that it is right for. It is replayed once a second call confirms it."""

    graph: Graph
    snapshot: Snapshot
    pinned: dict[int, Tensor]  # arguments that the function can also reach in another way
    differentiable: bool
    initialised: bool  # the call changed the state, so the next may well record something else
    confirmed: bool = False

    def fits(self, tensors: list[Tensor]) -> bool:
        if self.pinned and any(tensors[i] is not tensor for i, tensor in self.pinned.items()):
            return False
        return self.snapshot.holds()

    def sized_for(self, tensors: list[Tensor]) -> Graph | None:
        try:
            return self.graph.specialized(tuple([x.spec for x in tensors]))
        except Error:
            return None


@dataclasses.dataclass
class Case:
    """All that is known about the calls with one key. Its members are replaced, never changed,
    so that other threads can read them without a lock.
    """

    objects: list[Any]  # held, because the key has only their ids
    codes: Codes
    traces: tuple[Trace, ...] = ()
    unsettled: bool = False  # the last call did something that is fine once, as initialisation
    eager: bool = False

    def find(self, arguments: Arguments) -> tuple[Trace | None, Graph | None]:
        """A trace and the graph to replay; failing that, a trace that this call may confirm."""
        tensors, unconfirmed = arguments.tensors, None
        for trace in self.traces:
            if not trace.fits(tensors):
                continue
            if not trace.confirmed:
                unconfirmed = trace
            elif graph := trace.sized_for(tensors) if arguments.partial else trace.graph:
                return trace, graph
        return unconfirmed, None


class History(Unguarded):
    def __init__(self, fn: Callable[..., Any], strict: bool, max_traces: int) -> None:
        self.cases: dict[Hashable, Case] = {}
        self.events: collections.deque[str] = collections.deque(maxlen=100)
        self.fn, self.strict, self.max_traces = fn, strict, max_traces
        self.general = True  # whether one graph can serve all of a signature's unknown sizes
        self._traces = 0
        self._warned = False
        self._lock = threading.RLock()  # never held while the function runs
        self._name = getattr(fn, "__name__", type(fn).__name__)
        inner: Any = inspect.unwrap(getattr(fn, "func", fn))
        code = getattr(getattr(inner, "forward", inner), "__code__", None)
        self._line = f"{code.co_filename}:{code.co_firstlineno}" if code else f"<{self._name}>:0"
        self._codes: Codes = {}  # its own, so that what the first call changes is noticed too
        if isinstance(fn, types.FunctionType | types.MethodType):
            namespace = getattr(fn, "__globals__", {"__name__": "builtins"})
            if origin(namespace.get("__name__")) is Origin.USER:
                self._codes[fn.__code__, id(namespace)] = fn.__code__, namespace

    def admit(self, arguments: Arguments) -> Case | None:
        """The case for arguments that no trace fits; None if they are to run eagerly."""
        with self._lock:
            case = self.cases.get(arguments.key)
            if case and case.eager:
                return None
            kept = sum(len(known.traces) or known is not case for known in self.cases.values())
            if kept >= self.max_traces:
                what = (
                    f"needs over {self.max_traces} traces: its arguments or state keep changing. "
                    "Pass changing numbers and lists as tensors, and pad changing shapes or give "
                    "a signature; .explain() lists the changes"
                )
                self._fall_back(Obstacle(what, self._line))
                return None
            TRACES.increment()
            self._traces += 1
            change = case.traces[0].snapshot.change() if case and case.traces else None
            why = f"{change.what} changed ({change.line})" if change else f"arguments {arguments}"
            self.events.append(f"trace {self._traces}: {textwrap.shorten(why, 400)}")
            return case or self.cases.setdefault(
                arguments.key, Case(arguments.objects, self._codes)
            )

    def record(self, case: Case, earlier: Trace | None, arguments: Arguments) -> Any:
        """Run the function while watching it. `earlier` is the trace that this may confirm."""
        log, watcher, codes = FrameLog(), Watcher(arguments.tensors), case.codes
        before = earlier.snapshot if earlier else self._snapshot(codes, arguments)
        current.context.cut()
        with watcher:
            result, changed_arguments = profiled(log.on_event, arguments.call, self.fn)
        current.context.cut()

        change = before.change()
        known = log.codes.keys() <= before.codes.keys()
        codes = codes | log.codes
        after = before if known and not change else self._snapshot(codes, arguments)
        obstacle = watcher.obstacle or log.obstacle or after.obstacle
        if changed_arguments:
            obstacle = Obstacle("changes a container among its arguments", self._line)
        doubt = watcher.creation
        if change and not doubt and not obstacle:
            doubt = change._replace(what=f"changes {change.what}")
        initialised = bool(doubt)
        if earlier and not known and not doubt and not obstacle and not earlier.initialised:
            doubt = Obstacle("runs new code on every call", self._line)
        latest = None
        if not obstacle:
            pinned = {i: x for i, x in enumerate(arguments.tensors) if x.serial in after.tensors}
            graph = watcher.recording.finish(result, after.objects)
            latest = Trace(graph, after, pinned, watcher.differentiable, initialised)
            if earlier and after is before and not doubt:
                hidden = _hidden_closure(log.codes, after)
                doubt = hidden or self._confirm(earlier, latest, arguments)
                doubt = None if earlier.initialised else doubt
        with self._lock:
            case.codes = case.codes | codes
            traces = tuple(trace for trace in case.traces if trace is not earlier)
            case.traces = traces
            if latest and not case.find(arguments)[0]:  # or another thread was quicker
                case.traces = (latest, *traces)
            if doubt:
                obstacle = doubt if case.unsettled else None
            case.unsettled = bool(doubt)
            if obstacle:
                case.traces = tuple(trace for trace in case.traces if trace.confirmed)
                self._fall_back(obstacle)
                case.eager = True
        return result

    def _confirm(self, earlier: Trace, latest: Trace, arguments: Arguments) -> Obstacle | None:
        graph = earlier.graph
        if arguments.partial:  # the code has been seen to change nothing, so it can run again
            if not all(x.size for x in arguments.tensors if x.serial in arguments.partial):
                return None
            try:
                graph, latest.graph = general_graphs(self.fn, arguments, latest.snapshot.objects)
            except Exception as error:  # whatever code does that needs a plain integer
                self.events.append(f"has a trace for each size: {error}")
                with self._lock:
                    self.general, self.cases = False, {}
                return None
        difference = self._difference(graph, latest.graph)
        latest.confirmed = not difference
        return difference

    def _snapshot(self, codes: Codes, arguments: Arguments) -> Snapshot:
        roots = [self.fn, *arguments.objects, *nest.kinds(arguments.structure)]
        return Snapshot(roots, codes, self._line)

    def _difference(self, a: Graph, b: Graph) -> Obstacle | None:
        if _outline(a) != _outline(b) or not all(map(_same_value, a.captures, b.captures)):
            return Obstacle("does something else each time from the same state", self._line)
        for x, y in zip(a.constants, b.constants, strict=True):
            if not same(x, y):
                return Obstacle(f"returns a new {type(y).__name__} each time", self._line)
        return None

    def _fall_back(self, obstacle: Obstacle) -> None:
        message = f"{self._name} cannot be replayed: it {obstacle.what}"
        event = f"runs eagerly: it {obstacle.what} ({obstacle.line})"
        if event not in self.events:
            self.events.append(event)
        if self.strict:
            raise TraceError(message, obstacle.line)
        if not self._warned:
            self._warned = True
            file, _, line = obstacle.line.rpartition(":")
            text = f"{message} (at {obstacle.line}). It runs eagerly, with the same results."
            warnings.warn_explicit(text, UserWarning, file, int(line))


def _hidden_closure(codes: Codes, snapshot: Snapshot) -> Obstacle | None:
    """A function that ran, though we found no way to it and the call did not define it."""
    ran = [code for code, _ in codes]
    known = snapshot.functions | {inner for code in ran for inner in list(nested(code))[1:]}
    for code in ran:
        if code not in known and set(code.co_freevars) - {"__class__"}:
            what = f"calls {code.co_name}, whose closure cannot be checked"
            return Obstacle(what, f"{code.co_filename}:{code.co_firstlineno}")
    return None


def _outline(graph: Graph) -> tuple[Any, ...]:
    variables = [graph.reads, *(writes.variables for writes in graph.writes)]
    return (
        [[variable.serial for variable in group] for group in variables],
        [writes[1:] for writes in graph.writes],
        (graph.program, graph.program_inputs, graph.host_calls, graph.results, graph.structure),
        [x.spec for x in graph.captures],
    )


def _same_value(x: Tensor, y: Tensor) -> bool:
    if x is y or x.buffer is None or y.buffer is None:
        return x is y
    return np.asarray(x.buffer, x.dtype).tobytes() == np.asarray(y.buffer, y.dtype).tobytes()
