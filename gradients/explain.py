"""Why a gradient is None or zero, in words."""

from collections.abc import Iterable, Sequence

import unified as un
from gradients.backward import Gradients, depending_on
from gradients.pullback import Pullback, Target
from gradients.record import Entry
from gradients.recorder import Recorder
from unified.core.dtypes import FLOAT
from unified.core.op import describe
from unified.core.tensor import Tensor
from unified.core.variable import Variable

_MAX_LISTED = 5


def explain(tape: Recorder, targets: Sequence[Tensor], source: Tensor, has_values: bool) -> str:
    """`has_values` says that the tape still has what a backward pass needs."""
    slots = tape.slots_of(source)
    if not slots:
        return f"The gradient is None: {_untracked(tape, source)}."
    entries = tape.record.all_entries()
    ends = [tape.slots[x.serial] for x in targets if x.serial in tape.slots]
    reached, leading = depending_on(slots, entries), _leading_to(ends, entries, tape)
    cuts = _listed(
        _cut(entry, tape)
        for entry in entries
        if not reached.isdisjoint(entry.slots[: entry.arity])
        and any(x in leading and x not in reached for x in entry.slots[entry.arity :])
    )
    if reached.isdisjoint(ends):
        if cuts:
            return (
                f"The gradient is None: every path from the source to the target is cut, by{cuts}"
            )
        return f"The gradient is None: {_unconnected(tape, entries, slots, bool(ends))}"
    others = f"\nOther paths are cut, by{cuts}" if cuts else ""
    if not has_values:
        return (
            "The gradient flows from the target to the source. To see where it turns zero, ask "
            f"before tape.gradient, or use gr.Tape(persistent=True).{others}"
        )
    return _by_value(tape, targets, source) + others


def _untracked(tape: Recorder, source: Tensor) -> str:
    if source.spec.kind < FLOAT:
        return (
            f"the source has the dtype {source.dtype}; only floating-point tensors have gradients"
        )
    if not isinstance(source, Variable):
        return "the source is not watched; call tape.watch on it before it is used"
    if source not in tape.reads and not (source.trainable and tape.watch_variables):
        why = "the tape has watch_variables=False" if source.trainable else "it is not trainable"
        return f"the variable is not watched, as {why}; call tape.watch on it before it is used"
    return "the variable was not read while the tape was recording"


def _leading_to(ends: list[int], entries: list[Entry], tape: Recorder) -> set[int | None]:
    """The slots that these are computed from, with or without a gradient."""
    leading: set[int | None] = {*ends, *map(tape.watched_again.get, ends)}
    for entry in reversed(entries):
        if not leading.isdisjoint(entry.slots[entry.arity :]):
            inputs = [slot for slot in entry.slots[: entry.arity] if slot is not None]
            leading.update(inputs, map(tape.watched_again.get, inputs))
    return leading


def _place(entry: Entry, tape: Recorder) -> str:
    line = tape.lines.get(entry.step)
    where = f"at {line}" if line else "(record under gr.detect_anomalies() for its line)"
    return f"{entry.op} of {describe(entry.specs[: entry.arity])} {where}"


def _cut(entry: Entry, tape: Recorder) -> str:
    if entry.op.name == "assign":
        return f"{_place(entry, tape)}: no gradient crosses an assignment to a variable"
    if exact := [spec for spec in entry.specs[entry.arity :] if spec.kind < FLOAT]:
        return f"{_place(entry, tape)}: its result has the dtype {exact[0].dtype}"
    return f"{_place(entry, tape)}: it passes no gradient"


def _unconnected(tape: Recorder, entries: list[Entry], slots: Sequence[int], taped: bool) -> str:
    following: set[int | None] = set(slots)
    for entry in entries:
        if not following.isdisjoint(entry.slots[: entry.arity]):
            following.update(entry.slots[entry.arity :])
    if lines := _listed(line for slot, line in tape.observed.items() if slot in following):
        return (
            "no op leads from the source to the target. No gradient follows a value into NumPy or "
            f"Python, and one that depends on the source went there at{lines}"
        )
    if len(following) == len(slots):
        return "no op used the source while the tape was watching it; watch it before it is used."
    if not taped:
        return (
            "the target was not computed from anything watched while the tape was recording; "
            "compute it inside the tape's `with` block."
        )
    return "the target does not depend on the source."


def _by_value(tape: Recorder, targets: Sequence[Tensor], source: Tensor) -> str:
    steps: list[tuple[Entry, Tensor]] = []

    def inspect(entry: Entry, arrived: Gradients, gradient: Tensor) -> None:
        came = un.stack([un.any(x != 0) for x in arrived if x is not None])
        steps.append((entry, un.any(came) & un.all(gradient == 0)))

    ends = tuple(Target(slot, x.spec, False) for x in targets for slot in tape.slots_of(x))
    with tape.paused():
        (gradient,) = Pullback(tape, ends, [source]).inspected(inspect)
        if gradient is None:
            return "The gradient is None: a rule on every path to the source gives None."
        if un.any(gradient != 0):
            return "The gradient flows from the target to the source, and is not zero."
        flat = [entry for entry, stops in steps if stops]
    if not flat:
        return "The gradient is zero: what its paths bring adds up to zero."
    places = _listed(_place(entry, tape) for entry in flat)
    return f"The gradient is zero: at these inputs the slope is zero for{places}"


def _listed(items: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(items))
    if len(distinct) > _MAX_LISTED:
        distinct[_MAX_LISTED:] = [f"and {len(distinct) - _MAX_LISTED} more"]
    return "".join(f"\n  {item}" for item in distinct)
