"""The one backward walk."""

from collections.abc import Iterable, Sequence

import unified as un
from gradients.joint import JointRule
from gradients.record import Entry
from unified.core.dtypes import COMPLEX
from unified.core.errors import GradientError, ShapeError
from unified.core.op import Op
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import autocast


@autocast(enabled=False)  # the forward pass has recorded its own casts
def walk(
    entries: Sequence[Entry],
    saved: Sequence[Tensor],
    seeds: Iterable[tuple[int, Tensor]],
    sources: Sequence[Sequence[int]],
) -> list[Tensor | None]:
    """The gradient of each source, which is a group of slots, given the gradients of some slots.

    Rules treat a complex number like a real one. Conjugating at both ends turns what they give
    into the direction of steepest ascent, as in PyTorch.
    """
    wanted = {slot for group in sources for slot in group}
    needed = _depending_on(wanted, entries)
    gradients: dict[int, Tensor] = {}
    for slot, seed in seeds:
        _accumulate(gradients, slot, un.conj(seed))
    for entry in reversed(entries):
        _step_back(entry, saved, gradients, needed, wanted)
    totals: dict[int, Tensor] = {}
    for source, group in enumerate(sources):
        for slot in group:
            if slot in gradients:
                _accumulate(totals, source, un.conj(gradients[slot]))
    return [totals.get(source) for source in range(len(sources))]


def _depending_on(slots: set[int], entries: Sequence[Entry]) -> set[int]:
    reached = set(slots)
    for entry in entries:
        arity = entry.arity
        if not reached.isdisjoint(entry.slots[:arity]):
            reached.update(slot for slot in entry.slots[arity:] if slot is not None)
    return reached


def _accumulate(gradients: dict[int, Tensor], slot: int, gradient: Tensor) -> None:
    gradients[slot] = gradients[slot] + gradient if slot in gradients else gradient


def _step_back(
    entry: Entry,
    saved: Sequence[Tensor],
    gradients: dict[int, Tensor],
    needed: set[int],
    wanted: set[int],
) -> None:
    op, attrs, rule, arity, slots, specs, places = entry
    arrived = [
        None
        if slot is None
        else gradients.get(slot)
        if slot in wanted
        else gradients.pop(slot, None)
        for slot in slots[arity:]
    ]
    inputs = [
        (i, slot) for i, slot in enumerate(slots[:arity]) if slot is not None and slot in needed
    ]
    if not inputs or all(gradient is None for gradient in arrived):
        return
    if rule is None:
        raise GradientError(
            f"the op {op} has no gradient rule; give it one with gr.register, or declare it "
            "gr.not_differentiable"
        )
    if isinstance(rule, JointRule):
        kept = [saved[place] for place in places if place is not None]
        need = tuple(slot in needed for slot in slots[:arity])
        results = rule.backward(arrived, need, kept[:arity], kept[arity:], attrs)
        for i, slot in inputs:
            if (result := results[i]) is not None:
                _accumulate(gradients, slot, result)
        return
    for i, spec in enumerate(specs[arity:]):
        if arrived[i] is None and i not in rule.unused_gradients:
            arrived[i] = un.zeros(spec.shape, spec.dtype)
    tensors = [None if place is None else saved[place] for place in places]
    for i, slot in inputs:
        vjp = rule.vjp(i)
        assert vjp is not None  # or the slot would not have been recorded
        gradient = vjp(tuple(arrived) if len(arrived) > 1 else arrived[0], i, tensors, specs, attrs)
        if gradient is not None:
            _accumulate(gradients, slot, fit(un.asarray(gradient), specs[i], op))


def fit(gradient: Tensor, spec: TensorSpec, op: Op) -> Tensor:
    """Undo the broadcasting and promotion that an input of this spec went through."""
    if gradient.shape != spec.shape:
        extra = gradient.ndim - len(spec.shape)
        pairs = list(zip(spec.shape, gradient.shape[max(extra, 0) :], strict=False))
        if extra < 0 or any(size not in (1, got) for size, got in pairs):
            raise ShapeError(f"the rule for {op} gave {gradient.spec} for an input of {spec}")
        stretched = [extra + axis for axis, (size, got) in enumerate(pairs) if size != got]
        gradient = un.sum(gradient, (*range(extra), *stretched)).reshape(spec.shape)
    return un.astype(gradient if spec.kind == COMPLEX else un.real(gradient), spec.dtype)
