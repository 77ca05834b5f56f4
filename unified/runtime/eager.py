"""The default context. It queues ops, and runs a whole stretch as one cached executable."""

import functools
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any, Self
from weakref import ref

import jax
from numpy import ndarray

from unified.core.cancellation import CancellationManager
from unified.core.context import AbstractContext, RootContext
from unified.core.convert import number, to_device_memory
from unified.core.devices import Device
from unified.core.dtypes import int64
from unified.core.errors import ArgumentError
from unified.core.op import Attrs, Op
from unified.core.program import Program
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor, next_serial
from unified.core.thread import current, restoring
from unified.core.trie import Trie
from unified.core.variable import Variable
from unified.graph.graph import Graph
from unified.graph.stages import run_with_effects
from unified.ops.slicing import MOVING_SLICE, SLICE
from unified.runtime import cuts
from unified.runtime.launch import launch_graph
from unified.runtime.placement import Route, as_stored, execute_placed
from unified.runtime.policy import CompilePolicy
from unified.runtime.queue import Queue
from unified.runtime.stretch import Stretch

_VALUE = operator.attrgetter("value")
_new = object.__new__


@functools.lru_cache(maxsize=16)
def _stretches(max_pending: int) -> tuple[Trie[Stretch], Trie[Stretch]]:
    """Whole ones, and pieces. Shared by all contexts with the same bound on their length."""
    return Trie(Stretch), Trie(Stretch)


class EagerContext(RootContext):
    """Runs ops as they come, as far as anyone can tell.

    Ops wait in a queue until a value is read, a step ends, or `max_pending` ops or 2 GiB of
    tensors have gathered. With `fuse=False`, each op runs at once.
    """

    cancellation: Any = None  # an attribute here, where other contexts ask their parent

    def __init__(self, fuse: bool = True, max_pending: int = 8192) -> None:
        if max_pending < 1:
            raise ArgumentError(f"max_pending must be at least 1, got {max_pending}")
        self.fuse, self.max_pending = fuse, max_pending if fuse else 1
        self._wholes, self._pieces = _stretches(self.max_pending)
        self._stretches = self._following = self._wholes  # this stretch's trie, and the next one's
        self._policy = CompilePolicy()
        self._lock = threading.RLock()  # another thread may need one of our tensors
        self._queue = Queue(self._stretches.root)
        self._cut = False
        self._host_uses: dict[int, int] = {}  # by serial number
        self.last_results: Sequence[ref[Tensor]] = ()
        self.cancellation = CancellationManager()

    def execute(
        self,
        op: Op | Program,
        inputs: Sequence[Tensor],
        attrs: Attrs = (),
        route: Route | None = None,
    ) -> Sequence[Tensor]:
        if Device.in_use and route is None:
            return execute_placed(self, op, inputs, attrs)
        with self._lock:
            if self._cut or (route and not self._queue.takes(route.device)):
                self._flush()
            queue = self._queue
            slots = queue.slots
            try:
                key: list[Any] = [op, attrs]
                for x in inputs:
                    slot = slots.get(x.serial)
                    if slot is not None:
                        key.append(slot)
                    elif x.buffer is not None:
                        key.append(x.spec)
                        slots[x.serial] = ~len(queue.buffers)
                        queue.buffers.append(
                            self.handed(x) if type(x.buffer) is ndarray else x.buffer
                        )
                    else:
                        key.append(None)  # not computed, and not ours to compute
                step = queue.stretch.next.get(tuple(key)) or self._extend(key, inputs)
                if step is not None:
                    outputs, results = [], queue.results
                    for spec in step.specs:
                        x = _new(Tensor)  # as in its __init__, whose call is a tenth of an op
                        x.spec, x.owner, x.serial = spec, self, next_serial()
                        x.buffer = x.place = None
                        slots[x.serial] = len(results)
                        results.append(ref(x))
                        outputs.append(x)
                    if route:
                        queue.place(outputs, *route)
                    queue.stretch = step
                    if step.checks or not self.fuse:
                        self._after_step()
                    return outputs
                queue.rewind()
            except BaseException:  # also Ctrl-C in that rewind
                queue.rewind()
                raise
        return self._execute_otherwise(key, inputs)

    call = execute  # type: ignore[assignment]

    def replay(self, graph: Graph, arguments: Sequence[Tensor]) -> Any:
        """Run a traced function's graph as a stretch of its own."""
        with self._lock:
            if self._queue.stretch.length:
                self._flush()
            # An effect may wait for another thread, so it must not run under the lock.
            if not (Device.in_use or self.cancellation.cancelled or graph.program.has_effects):
                result = launch_graph(self, graph, arguments)
                if self._queue.stretch.length:
                    self.cut()
                return result
        result = graph.replay(arguments)
        self.cut()
        return result

    def handed(self, x: Tensor) -> Any:
        """Each launch takes host data in anew, so what keeps coming moves to the device."""
        if len(self._host_uses) > 1000:
            self._host_uses.clear()
        uses = self._host_uses[x.serial] = self._host_uses.get(x.serial, 0) + 1
        if uses == 8:
            x.buffer = to_device_memory(x.buffer)
        return x.buffer

    def _extend(self, key: list[Any], inputs: Sequence[Tensor]) -> Stretch | None:
        """Add a step to the trie; None if this op cannot join the stretch as it stands."""
        op, attrs, *operands = key
        stretch = self._queue.stretch
        if None in operands or _has_effect(op, attrs) or self._is_too_long(op):
            return None
        if op is SLICE and self._slice_moves(attrs, operands):
            return None
        if stretch.length and self._starts_piece(op):
            self._cut, self._following = True, self._pieces
            return None
        step = stretch.extended(op, attrs, operands, [x.spec for x in inputs])
        loops = current.context is self and cuts.loops(step)
        if stretch.length and (loops or cuts.overflows(step, self.max_pending)):
            self._cut = True
            return None
        stretch.next[tuple(key)] = step
        self._stretches.grew()
        return step

    def _starts_piece(self, op: Op | Program) -> bool:
        if self._stretches is self._pieces:
            return cuts.starts_piece(op)
        return self._queue.stretch in self._policy.irregular

    def _is_too_long(self, op: Op | Program) -> bool:
        return isinstance(op, Program) and len(op.nodes) > self.max_pending

    def _slice_moves(self, attrs: Attrs, operands: list[Any]) -> bool:
        """Whether this slice has been taken here before, from other offsets, as `data[i:i + n]`."""
        return self._queue.stretch.memo.setdefault((*attrs[1:], *operands), attrs) != attrs

    def _execute_otherwise(self, key: list[Any], inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        op, attrs, *operands = key
        if self._is_too_long(op):
            return super().call(op, inputs)
        if _has_effect(op, attrs):
            if isinstance(op, Program):
                return run_with_effects(self, op, inputs)
            self.sync()  # an earlier check that fails comes first
            return op.run_on_host(self, inputs, attrs)
        if None in operands:
            for x, operand in zip(inputs, operands, strict=True):
                if operand is None:
                    x.computed()  # without our lock, or two queues could wait for each other
        elif op is SLICE and not self._cut:
            starts = [number(start, int64) for start in attrs[0]]  # numbers cause no compile
            return self.execute(MOVING_SLICE, [*inputs, *starts], attrs[1:])
        return self.execute(op, inputs, attrs)

    def _after_step(self) -> None:
        queue = self._queue
        queue.check_last_step()
        if queue.failing or not self.fuse:
            self._cut = True
            if isinstance(queue.stretch.op, Op) or not self.fuse:
                self._flush()  # a graph first makes the writes that precede its failing check

    def _flush(self) -> None:
        queue, self._cut = self._queue, True  # after Ctrl-C, no op may join a stretch that has run
        plans = len(queue.stretch.memo)
        error = queue.run(self._policy, self.cancellation)
        if len(queue.stretch.memo) > plans:
            self._stretches.grew(by=100 + queue.stretch.ops)
        if self._following is not self._wholes or self._stretches is not self._wholes:
            self._policy.note_piece(queue.stretch, is_last=self._following is self._wholes)
            self._stretches, self._following = self._following, self._wholes
        self._queue, self._cut = Queue(self._stretches.root), False
        self.last_results = queue.results
        if error:
            raise error

    def resolve(self, tensor: Tensor) -> None:
        with self._lock:
            if tensor.buffer is None and tensor.owner is self:
                self._flush()
        if tensor.owner is not self:
            tensor.owner.resolve(tensor)

    def read(self, variables: Sequence[Variable]) -> Sequence[Tensor]:
        if len(variables) == 1:
            return (variables[0].value,)
        return list(map(_VALUE, variables))  # one C call: no other thread steps in between

    def write(
        self, variables: Sequence[Variable], values: Sequence[Tensor], later_checks: int = 0
    ) -> None:
        if Device.in_use:
            values = [as_stored(x, v.place) for v, x in zip(variables, values, strict=True)]
        with self._lock:
            self._queue.write(variables, values, later_checks)

    def on_host(self, function: Callable[[Any], Any], x: Tensor, spec: TensorSpec) -> Tensor:
        buffer = x.computed()
        return number(function(buffer.item() if hasattr(buffer, "item") else buffer), spec.dtype)

    def cut(self) -> None:
        # Taken at the next op or read: by then the step's temporaries are no longer held.
        self._cut = bool(self._queue.stretch.length)
        # Processes must launch the same program, whichever of them reads a value first.
        if self._queue.failing or self._queue.is_collective:
            self.sync()

    def sync(self) -> None:
        with self._lock:
            if self._queue.stretch.length:
                self._flush()
            tensors = [result() for result in self.last_results]
        jax.block_until_ready([x.buffer for x in tensors if x is not None])

    def __enter__(self) -> Self:
        """Takes the place of the eager context at the bottom, so open tapes go on recording."""
        if self.entered:
            raise ArgumentError("this EagerContext is already entered")
        self._above: AbstractContext | None = None
        self.parent = current.context
        while not isinstance(self.parent, RootContext):
            self._above, self.parent = self.parent, self.parent.parent
        self.parent.sync()
        self.entered = True
        if isinstance(self.parent, EagerContext):
            if self.parent.cancellation.entered:
                self.cancellation = self.parent.cancellation
            self._put_at_bottom(self)
        return self

    @restoring
    def __exit__(self, *exception: object) -> None:
        self.entered = False
        self._put_at_bottom(self.parent)
        self.sync()

    def _put_at_bottom(self, context: AbstractContext) -> None:
        if self._above is None:
            current.context = context
        else:
            self._above.parent = context


def _has_effect(op: Op | Program, attrs: Attrs) -> bool:
    return op.has_effect(attrs) if isinstance(op, Op) else op.has_effects


def is_irregular(context: AbstractContext) -> bool:
    """Whether it is running code whose structure keeps changing, which is not worth remembering."""
    return type(context) is EagerContext and context._stretches is context._pieces


def sync() -> None:
    """Wait for all of this thread's queued work. Only timing needs it."""
    current.context.sync()
