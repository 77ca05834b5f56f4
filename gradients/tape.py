"""The tape: a context that records what is done to watched tensors."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

import unified as un
from gradients.backward import walk
from gradients.record import Record, records
from gradients.sources import Sources
from unified.core import nest
from unified.core.context import AbstractContext
from unified.core.convert import as_tensor, beside
from unified.core.dtypes import FLOAT
from unified.core.errors import ArgumentError, DTypeError, GradientError, ShapeError
from unified.core.op import Attrs, Op
from unified.core.program import Program
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.graph.graph import Graph
from unified.tracing.context import trace


class Tape(AbstractContext):
    """Records ops inside its `with` block, and then gives gradients.

    Trainable variables are watched as they are read, unless `watch_variables` is off. A tape gives
    one answer and lets go of what it saved, unless it is `persistent`. Tapes nest.
    """

    def __init__(self, persistent: bool = False, watch_variables: bool = True) -> None:
        self.persistent, self.watch_variables = persistent, watch_variables
        self._paused = self._used_up = False
        self.reset()

    def reset(self) -> None:
        """Forget all that was recorded and watched."""
        self._record = records.root
        self._slots: dict[int, int] = {}  # by a tensor's serial number
        self._saved: list[Tensor] = []
        self._reads: dict[Tensor, tuple[int, ...]] = {}  # each variable's values' slots
        if self._used_up:
            self._paused = self._used_up = False

    def __enter__(self) -> Self:
        super().__enter__()
        self.parent.cut()  # so that a training step is the same program, whatever came before it
        return self

    def cut(self) -> None:
        """No step ends inside a tape."""

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Inside this block, the tape records nothing."""
        previous, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = previous

    @property
    def saved_bytes(self) -> int:
        """The size of the tensors that the tape keeps for the backward pass."""
        return sum({x.serial: x.spec.nbytes for x in self._saved}.values())

    def watch(self, sources: Any) -> None:
        """Track these tensors, variables or modules from here on."""
        for x in Sources(sources).leaves:
            if isinstance(x, Variable):
                self._reads.setdefault(x, ())
            elif x.spec.kind >= FLOAT and x.serial not in self._slots:
                self._track(x)

    def _track(self, x: Tensor) -> int:
        record = self._record
        self._record = record.next.get(x.spec) or record.watching(x.spec)
        self._slots[x.serial] = record.slots
        return record.slots

    def tracks(self, tensor: Tensor) -> bool:
        return (not self._paused and tensor.serial in self._slots) or self.parent.tracks(tensor)

    def read(self, variables: Sequence[Variable]) -> Sequence[Tensor]:
        values = self.parent.read(variables)
        if not self._paused:
            self._note_reads(variables, values)
        return values

    def _note_reads(self, variables: Sequence[Variable], values: Sequence[Tensor]) -> None:
        reads = self._reads
        for variable, value in zip(variables, values, strict=True):
            if (variable.trainable and self.watch_variables) or variable in reads:
                slot = self._slots.get(value.serial)
                if slot is None and value.spec.kind >= FLOAT:
                    slot = self._track(value)
                earlier = reads.get(variable, ())
                if slot is not None and slot not in earlier[-1:]:
                    reads[variable] = (*earlier, slot)

    def execute(self, op: Op | Program, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        slots = self._slots
        key: list[Any] = [op, attrs]
        for x in inputs:
            key.append(x.spec if self._paused else slots.get(x.serial, x.spec))
        step = self._record.next.get(tuple(key))
        if step is None:
            step = self._record.running(op, attrs, key[2:], [x.spec for x in inputs])
        if step.direct:
            outputs = results = self.parent.execute(op, inputs, attrs)  # type: ignore[arg-type]
        else:
            outputs = self.parent.call(step.program, inputs)
            results = outputs[: step.results]
        if step.track:
            self._record = step
            for position, slot in step.track:
                slots[outputs[position].serial] = slot
            if step.keep:
                tensors = (*inputs, *outputs)
                for position in step.keep:
                    self._saved.append(tensors[position])
        return results

    def call(self, program: Program, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.execute(program, inputs, ())

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected: Literal["none", "zero"] = "none",
    ) -> Any:
        """The gradient of the sum of `target` with respect to `sources`, nested as they are.

        `target` may be a nest too, and `output_gradients` weights its elements. A module gives a
        dict by parameter name. A source that the target does not depend on gets None, or zeros.
        """
        if self._used_up:
            raise GradientError(
                "this tape has given its gradient and let go of what it saved; ask for all sources "
                "in one call, or use gr.Tape(persistent=True)"
            )
        if unconnected not in ("none", "zero"):
            raise ArgumentError(f'unconnected is "none" or "zero", not {unconnected!r}')
        wanted = Sources(sources)
        targets, seeds = self._seeds(target, output_gradients)
        groups = tuple([self._reads.get(x) or self._slots_of(x) for x in wanted.leaves])
        record, arguments = self._record, self._saved + seeds
        backward = record.memo.get((targets, groups))
        if backward is None:
            backward = _trace_backward(record, targets, groups, [x.spec for x in arguments])
            record.memo[targets, groups] = backward
            records.grew(len(backward.program.nodes))
        if not self.persistent:
            self.reset()
            self._used_up = self._paused = True
        gradients = backward.replay(arguments)
        if unconnected == "zero":
            pairs = zip(gradients, wanted.leaves, strict=True)
            gradients = [
                un.zeros_like(x) if gradient is None else gradient for gradient, x in pairs
            ]
        return wanted.arrange(gradients)

    def _slots_of(self, x: Tensor) -> tuple[int, ...]:
        return (self._slots[x.serial],) if x.serial in self._slots else ()

    def _seeds(self, target: Any, output_gradients: Any) -> tuple["Targets", list[Tensor]]:
        targets = []
        seeds: list[Tensor] = []
        for x, seed in _paired(target, output_gradients):
            if not isinstance(x, Tensor):
                raise DTypeError(
                    f"the target must be a tensor computed under the tape, not {type(x).__name__}"
                )
            if isinstance(x, Variable):
                self._note_reads([x], [x := as_tensor(x)])
            if seed is not None:
                seed = beside(seed, x)
                if seed.shape != x.shape:
                    raise ShapeError(
                        f"an output gradient of {seed.spec} does not fit a target of {x.spec}"
                    )
            if x.serial in self._slots:
                targets.append((self._slots[x.serial], x.spec, seed is not None))
                seeds += [] if seed is None else [un.astype(seed, x.dtype)]
        return tuple(targets), seeds


Targets = tuple[tuple[int, TensorSpec, bool], ...]  # slot, spec, and whether a gradient is given


def _paired(target: Any, given: Any) -> list[tuple[Any, Any]]:
    """Each target with its output gradient, which may itself be a list of numbers, or None."""
    leaves, structure = nest.flatten(target)
    if structure is None or given is None:
        return [(x, given) for x in leaves]
    if isinstance(target, dict):
        if isinstance(given, dict) and given.keys() == target.keys():
            return [pair for key in target for pair in _paired(target[key], given[key])]
    elif isinstance(target, tuple | list):
        if isinstance(given, tuple | list) and len(given) == len(target):
            return [pair for pairs in map(_paired, target, given) for pair in pairs]
    elif (flat := nest.flatten(given))[1] == structure:
        return list(zip(leaves, flat[0], strict=True))
    raise ArgumentError("the output gradients must be nested like the targets, one for each")


def _trace_backward(
    record: Record, targets: Targets, sources: Sequence[Sequence[int]], specs: list[TensorSpec]
) -> Graph:
    """The backward pass as a graph of the saved tensors and the given output gradients."""

    def backward(*arguments: Tensor) -> list[Tensor | None]:
        given = iter(arguments[record.saved :])
        seeds = [
            (slot, next(given) if is_given else un.ones(spec.shape, spec.dtype))
            for slot, spec, is_given in targets
        ]
        return walk(record.all_entries(), arguments, seeds, sources)

    return trace(backward, specs)
