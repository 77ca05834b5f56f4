"""The tape: a context that records what is done to watched tensors, and then gives gradients."""

from typing import Any, Literal, TypeAlias

import unified as un
from gradients.basis import rows
from gradients.explain import explain
from gradients.pullback import Pullback, Target
from gradients.recorder import Recorder
from gradients.sources import Sources
from unified.core import nest
from unified.core.convert import as_tensor, beside
from unified.core.devices import Device
from unified.core.errors import ArgumentError, DTypeError, GradientError, ShapeError
from unified.core.pairing import pairs
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.ops.transfer import moved

Unconnected: TypeAlias = Literal["none", "zero"]


class Tape(Recorder):
    """Records ops inside its `with` block, and then gives gradients.

    Trainable variables are watched as they are read, unless `watch_variables` is off. A tape gives
    one answer and lets go of what it saved, unless it is `persistent`. Tapes nest.
    """

    def __init__(self, persistent: bool = False, watch_variables: bool = True) -> None:
        super().__init__(watch_variables)
        self.persistent = persistent

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected: Unconnected = "none",
    ) -> Any:
        """The gradient of the sum of `target` with respect to `sources`, nested as they are.

        `target` may be a nest too, and `output_gradients` weights its elements. A module gives a
        dict by parameter name. A source that the target does not depend on gets None, or zeros.
        """
        self._check(unconnected)
        wanted, targets, seeds = Sources(sources), [], []
        for x, seed in pairs(target, output_gradients, "output_gradients"):
            x = self._target(x)
            if seed is not None:
                seed = beside(seed, x)
                if seed.shape != x.shape:
                    raise ShapeError(
                        f"an output gradient of {seed.spec} does not fit a target of {x.spec}"
                    )
            for slot in self.slots_of(x):
                targets.append(Target(slot, x.spec, seed is not None))
                if seed is not None:
                    seeds.append(un.astype(seed, x.dtype))
        pullback = Pullback(self, tuple(targets), wanted.leaves)
        self._finish()
        return _arranged(pullback(seeds), wanted, (), unconnected)

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected: Unconnected = "none",
        chunk_size: int | None = None,
    ) -> Any:
        """The gradient of each element of `target`, in the shape `target.shape + source.shape`.

        The result is nested as `target`, and within that as `sources`. All rows are one batched
        backward pass; `chunk_size` bounds how many are worked on at once, to save memory.
        """
        self._check(unconnected)
        wanted, (leaves, structure) = Sources(sources), nest.flatten(target)
        targets = list(map(self._target, leaves))
        pullbacks = {
            i: Pullback(self, (Target(slot, x.spec, True),), wanted.leaves)
            for i, x in enumerate(targets)
            for slot in self.slots_of(x)
        }
        self._finish()
        results = []
        for i, x in enumerate(targets):
            blocks = [None] * len(wanted.leaves)
            if i in pullbacks:
                (blocks,) = rows(pullbacks[i], [x], chunk_size)
            results.append(_arranged(blocks, wanted, x.shape, unconnected))
        return nest.unflatten(structure, results)

    def explain(self, target: Any, source: Any) -> str:
        """Why the gradient is None or zero, with the op and the line at which its path is cut.

        It does not use the tape up. A module or a nest gets an answer for each tensor in it.
        """
        wanted = Sources(source)
        targets = [self._target(x) for x in nest.flatten(target)[0]]
        answers = [explain(self, targets, x, not self._used_up) for x in wanted.leaves]
        if isinstance(source, Tensor):
            return answers[0]
        arranged = wanted.arrange(answers)
        named = isinstance(arranged, dict) and all(isinstance(x, str) for x in arranged.values())
        items = arranged.items() if named else enumerate(answers)
        return "\n".join(f"{name}: {answer}" for name, answer in items)

    def _check(self, unconnected: Unconnected) -> None:
        if self._used_up:
            raise GradientError(
                "this tape has given its gradient and let go of what it saved; ask for all sources "
                "in one call, or use gr.Tape(persistent=True)"
            )
        if unconnected not in ("none", "zero"):
            raise ArgumentError(f'unconnected is "none" or "zero", not {unconnected!r}')

    def _target(self, x: Any) -> Tensor:
        if isinstance(x, Variable):
            self._note_reads([x], [x := as_tensor(x)])
        if not isinstance(x, Tensor):
            raise DTypeError(
                f"the target must be a tensor computed under the tape, not {type(x).__name__}"
            )
        return x

    def _finish(self) -> None:
        """The record itself holds no tensor, and stays for `explain`."""
        if not self.persistent:
            self.saved, self.closures = [], {}
            self._used_up = self._paused = True


def _arranged(
    gradients: list[Any], sources: Sources, leading: tuple[int, ...], unconnected: Unconnected
) -> Any:
    if Device.in_use:  # a gradient that depends on no placed tensor has no device yet
        gradients = [
            moved(g, x.place.of_results) if g is not None and x.place and not g.place else g
            for g, x in zip(gradients, sources.leaves, strict=True)
        ]
    if unconnected == "zero":
        gradients = [
            un.zeros(leading + x.shape, x.dtype, device=x.place and x.place.base)
            if gradient is None
            else gradient
            for gradient, x in zip(gradients, sources.leaves, strict=True)
        ]
    return sources.arrange(gradients)
