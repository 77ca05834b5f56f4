"""Runs a traced function's graph past the queue, which has nothing to add to a whole step."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any
from weakref import ref

import numpy as np

from unified.core.op import taker
from unified.core.tensor import Tensor
from unified.graph.graph import Graph
from unified.runtime import checks
from unified.runtime.plan import Plan
from unified.runtime.queue import assign_all, put_back, spoil
from unified.runtime.stretch import Stretch

_VALUE, _BUFFER = operator.attrgetter("value"), operator.attrgetter("buffer")
_NONES = itertools.repeat(None)
_MAX_LAUNCHES = 64  # of one graph: one for each mix of inputs on the host, on the device and queued


def launch_graph(context: Any, graph: Graph, arguments: Sequence[Tensor]) -> Any:
    """The graph's result. The caller holds the lock of the context, whose queue is empty."""
    line = graph.line_up(context, arguments)
    buffers = list(map(_BUFFER, graph.take_inputs(line)))
    types = tuple(map(type, buffers))
    try:
        launch = graph.launches[types]
    except KeyError:
        if len(graph.launches) >= _MAX_LAUNCHES:
            graph.launches.clear()
        launch = graph.launches[types] = _prepare(graph, types, len(line), context.max_pending)
    if launch is None:
        return graph.run_line(line)
    for origin, attrs in launch.checks:
        if not checks.passes(buffers[origin], attrs):
            return graph.run_line(line)
    for i in launch.on_host:
        buffers[i] = context.handed(line[graph.program_inputs[i]])
    return launch.run(context, graph, line, buffers)


def _prepare(graph: Graph, types: tuple[type, ...], start: int, limit: int) -> "Launch | None":
    program = graph.program
    if type(None) in types or not 0 < len(program.nodes) <= limit:
        return None
    stretch = Stretch().extended(program, (), program.input_specs, program.input_specs)
    if any(origin is None for origin, _ in stretch.checks):
        return None
    launch = Launch(graph, stretch, types, start)
    return launch if launch.specs else None


class Launch:
    """All that the queue would work out for this graph on each call. Outputs begin at `start`."""

    def __init__(self, graph: Graph, stretch: Stretch, types: Sequence[type], start: int) -> None:
        last = {x: i for group in graph.writes for x, i in zip(*group[:2], strict=True)}
        inputs = {position: i for i, position in enumerate(graph.program_inputs)}
        reads = {x: i for i, x in enumerate(graph.reads, len(graph.parameters))}
        # Where each written variable's old value is among the buffers.
        self._old = {x: inputs[reads[x]] for x in last if reads.get(x) in inputs}
        replaced = [
            slot for x, i in self._old.items() if last[x] >= start for slot in (~i, last[x] - start)
        ]
        wanted = {*graph.results, *last.values()}
        live = [start + slot in wanted for slot in range(len(stretch.specs))]
        self._plan = Plan(stretch, live, replaced, types, False)
        order = {slot: i for i, slot in enumerate(self._plan.slots)}
        self.specs = [stretch.specs[slot] for slot in order]
        self._take_outputs: Callable[..., Any] = taker([order.get(i, 0) for i in range(len(live))])
        self._variables, self._take_values = tuple(last), taker(list(last.values()))
        self._unread = tuple(x for x in last if x not in self._old)
        self.checks: Any = stretch.checks
        self.on_host = [i for i, kind in enumerate(types) if kind is np.ndarray]

    def run(self, context: Any, graph: Graph, line: list[Tensor], buffers: list[Any]) -> Any:
        tensors = list(map(Tensor, self.specs, _NONES, itertools.repeat(context)))
        line += self._take_outputs(tensors)
        result = graph.result(line)
        outputs: list[Any] = []
        unread = list(map(_VALUE, self._unread)) if self._unread else ()
        try:
            if self._variables:
                # Before the launch: another thread must wait for these, not take donated buffers.
                assign_all(self._variables, self._take_values(line))
                line.clear()
            self._plan.launch(buffers, True, outputs)
            _fill(tensors, outputs[0])
        except BaseException as error:
            if outputs:
                _fill(tensors, outputs[0])
            else:
                self._undo(tensors, buffers, unread, error)
            raise
        context.last_results = (ref(tensors[0]), ref(tensors[-1]))
        return result

    def _undo(
        self, tensors: list[Tensor], buffers: list[Any], unread: Sequence[Tensor], error: Any
    ) -> None:
        spoil(tensors, error)
        assign_all(self._unread, unread)
        for variable, i in self._old.items():
            put_back(variable, buffers[i])


def _fill(tensors: list[Tensor], buffers: list[Any]) -> None:
    for tensor, buffer in zip(tensors, buffers):  # noqa: B905 (the keyword doubles its cost)
        tensor.buffer = buffer
