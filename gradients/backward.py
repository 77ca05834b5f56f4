"""The one backward walk."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import unified as un
from gradients.joint import Flags, JointRule
from gradients.masks import MOVING, SELECTING, Gradient, Slopes, mask_before
from gradients.record import Entry
from gradients.saved import Saved
from unified.core.dtypes import COMPLEX, float32
from unified.core.errors import GradientError, ShapeError
from unified.core.op import Family, Op
from unified.core.spec import TensorSpec, spec_of
from unified.core.tensor import Tensor
from unified.core.thread import autocast
from unified.ops.markers import CUSTOM_CLOSURE

Gradients: TypeAlias = Sequence[Tensor | None]
# The inputs' gradients for a `custom_gradient`, from its outputs' and which inputs need one.
Ask: TypeAlias = Callable[[Entry, Gradients, Flags], Gradients]
# Sees what a rule was given, and what it gave one input.
Inspect: TypeAlias = Callable[[Entry, Gradients, Tensor], None]

_MASKED = SELECTING | MOVING


def walk(
    entries: Sequence[Entry],
    kept: Sequence[Tensor],
    seeds: Iterable[tuple[int, Tensor]],
    sources: Sequence[Sequence[int]],
    ask: Ask,
    inspect: Inspect | None = None,
) -> list[Tensor | None]:
    """The gradient of each source, which is a group of slots, given the gradients of some slots.

    Rules treat a complex number like a real one. Conjugating at both ends turns what they give
    into the direction of steepest ascent, as in PyTorch.
    """
    wanted = {slot for group in sources for slot in group}
    gradients = spread(entries, kept, seeds, wanted, ask, inspect)
    totals: dict[int, Gradient] = {}
    for source, group in enumerate(sources):
        for slot in group:
            if slot in gradients:
                _accumulate(totals, source, gradients[slot])
    results = _values(map(totals.get, range(len(sources))))
    return [None if gradient is None else un.conj(gradient) for gradient in results]


@autocast(enabled=False)  # the forward pass has recorded its own casts
def spread(
    entries: Sequence[Entry],
    kept: Sequence[Tensor],
    seeds: Iterable[tuple[int, Tensor]],
    wanted: set[int],
    ask: Ask,
    inspect: Inspect | None = None,
) -> dict[Any, Gradient]:
    """The conjugate gradients by slot, with their masks. Those of the `wanted` are complete."""
    needed, saved = depending_on(wanted, entries), Saved(entries, kept)
    gradients: dict[Any, Gradient] = {}
    for slot, seed in seeds:
        _accumulate(gradients, slot, Gradient(un.conj(seed)))
    for entry in reversed(entries):
        arrived = [
            gradients.get(slot) if slot in wanted else gradients.pop(slot, None)
            for slot in entry.flows[entry.arity :]
        ]
        need = tuple([slot in needed for slot in entry.flows[: entry.arity]])
        if any(need) and any(arrived):
            for i, gradient in _step_back(entry, arrived, need, saved, ask):
                if inspect:
                    inspect(entry, _values(arrived), gradient.cleaned().value)
                _accumulate(gradients, entry.flows[i], gradient)
    return gradients


def depending_on(slots: Iterable[int], entries: Sequence[Entry]) -> set[int]:
    """These slots, and those from which a gradient can reach them."""
    reached = set(slots)
    for entry in entries:
        if not reached.isdisjoint(entry.flows[: entry.arity]):
            reached.update(slot for slot in entry.flows[entry.arity :] if slot is not None)
    return reached


def _accumulate(gradients: dict[Any, Gradient], slot: int | None, gradient: Gradient) -> None:
    gradients[slot] = gradients[slot].plus(gradient) if slot in gradients else gradient


def _values(gradients: Iterable[Gradient | None]) -> list[Tensor | None]:
    return [gradient.cleaned().value if gradient else None for gradient in gradients]


def _step_back(
    entry: Entry, arrived: list[Gradient | None], need: Flags, saved: Saved, ask: Ask
) -> Iterator[tuple[int, Gradient]]:
    """The gradient of each input that needs and gets one, with its position."""
    op, rule, arity = entry.op, entry.rule, entry.arity
    if rule is None:
        raise GradientError(
            f"the op {op} has no gradient rule; give it one with gr.register, or declare it "
            "gr.not_differentiable"
        )
    first = next(filter(None, arrived))
    tensors: list[Any] = saved.of(entry, first.value)
    positions = [i for i, needed in enumerate(need) if needed]
    if len(arrived) == 1 and (op.family is Family.ELEMENTWISE or op.name in _MASKED):
        first = first if op.family is Family.ELEMENTWISE else first.cleaned()
        for i in positions:
            if gradient := _masked_step(entry, i, first, tensors):
                yield i, gradient
        return
    given = _values(arrived)
    if op is CUSTOM_CLOSURE:
        results = ask(entry, given, need)
    elif isinstance(rule, JointRule):
        results = rule.backward(given, need, tensors[:arity], tensors[arity:], entry.attrs)
    else:
        for i, spec in enumerate(entry.specs[arity:]):
            if given[i] is None and i not in rule.unused_gradients:
                given[i] = un.zeros(spec.shape, spec.dtype)
        g = tuple(given) if len(given) > 1 else given[0]
        results = [_vjp(entry, i, g, tensors) if need[i] else None for i in range(arity)]
    for i in positions:
        if (result := results[i]) is not None:
            yield i, Gradient(fit(result, entry.specs[i], op))


def _vjp(entry: Entry, i: int, g: Any, tensors: Gradients) -> Tensor | None:
    vjp = entry.rule and entry.rule.vjp(i)
    assert vjp  # or no gradient would flow to this input
    result = vjp(g, i, tensors, entry.specs, entry.attrs)
    return result if result is None or type(result) is Tensor else un.asarray(result)


def _masked_step(entry: Entry, i: int, arrived: Gradient, tensors: Gradients) -> Gradient | None:
    """One input's gradient, for an op that a mask passes through.

    A chain of elementwise ops mixes no positions, so it is cleaned only once, at its end.
    """
    op, spec, (value, mask, spoiled) = entry.op, entry.specs[i], arrived
    if mask and not spoiled and op.name not in _MASKED:
        with Slopes(tensors) as slopes:
            result = _vjp(entry, i, value, tensors)
        spoiled = result is not None and result.serial in slopes.reached
    else:
        result = _vjp(entry, i, value, tensors)
    if result is None:
        return None
    broadcast = spec.shape != value.shape
    if spoiled and broadcast:
        if result.shape == value.shape:  # or the rule has summed by itself
            result = Gradient(result, mask, spoiled).cleaned().value
        spoiled = False

    def pull(weights: Tensor) -> Tensor:
        pulled = _vjp(entry, i, weights, tensors) if op.name in _MASKED else weights
        assert pulled is not None
        return fit(pulled, spec_of(spec.shape, float32), op)

    if broadcast or op.name in _MASKED:
        mask = mask_before(entry, mask, pull)
    return Gradient(fit(result, spec, op), mask, spoiled)


def fit(gradient: Tensor, spec: TensorSpec, op: Op) -> Tensor:
    """Undo the broadcasting and promotion that an input of this spec went through."""
    if gradient.spec is spec:
        return gradient
    if gradient.shape != spec.shape:
        extra = gradient.ndim - len(spec.shape)
        pairs = list(zip(spec.shape, gradient.shape[max(extra, 0) :], strict=False))
        if extra < 0 or any(size not in (1, got) for size, got in pairs):
            raise ShapeError(f"the rule for {op} gave {gradient.spec} for an input of {spec}")
        stretched = [extra + axis for axis, (size, got) in enumerate(pairs) if size != got]
        gradient = un.sum(gradient, (*range(extra), *stretched)).reshape(spec.shape)
    return un.astype(gradient if spec.kind == COMPLEX else un.real(gradient), spec.dtype)
