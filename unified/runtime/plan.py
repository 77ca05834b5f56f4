"""How to launch a stretch: which buffers go in, which are given up, and which results come out."""

import functools
import itertools
import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from unified.core.convert import device_put
from unified.core.devices import Device, implied_device
from unified.core.dtypes import NUMBER_KINDS, DType
from unified.core.interrupts import uninterrupted
from unified.core.monitoring import LAUNCHES
from unified.core.op import taker
from unified.runtime import checks, mappings
from unified.runtime.executables import Executable, Shardings, compile_program, run_op_by_op
from unified.runtime.placement import bring
from unified.runtime.stretch import Stretch

_MAX_VARIANTS = 16  # executables of one plan, by what is donated and how inputs are laid out
# JAX takes a path through Python for each new kind of argument, such as a vector of numbers that
# has moved to the device. Those have all been seen after so many launches.
_EARLY_LAUNCHES = 32


def _references(buffers: Sequence[Any], positions: Iterable[int]) -> Iterable[int]:
    return map(sys.getrefcount, map(buffers.__getitem__, positions))


_SOLE_HOLDER = max(_references([object()], [0]))


def held_elsewhere(buffers: Sequence[Any], positions: Sequence[int]) -> tuple[int, ...]:
    """Which of these buffers a tensor, a NumPy view or another queue holds, besides the list."""
    if not positions or max(_references(buffers, positions)) == _SOLE_HOLDER:
        return ()
    counts = _references(buffers, positions)
    return tuple(i for i, count in zip(positions, counts, strict=True) if count > _SOLE_HOLDER)


class _Numbers:
    """A launch's Python numbers of one dtype, as a vector. Unchanged, it stays on the device."""

    def __init__(self, dtype: DType, positions: list[int]) -> None:
        self.positions, self._take, self._dtype = positions, taker(positions), dtype
        self._last: tuple[bytes, int, Any] = b"", 0, None  # replaced whole, for other threads

    def vector(self, buffers: list[Any], keep: bool) -> Any:
        vector = np.array(self._take(buffers), self._dtype)
        data, (last, repeats, kept) = vector.tobytes(), self._last
        if data != last or not keep:
            self._last = data, 0, None
        elif kept is not None:
            return kept
        elif repeats < 16:
            self._last = data, repeats + 1, None
        else:
            self._last = data, repeats, device_put(vector)
        return vector


class Plan:
    """A stretch, cut down to the results that are still wanted.

    `replaced` lists the slots of variables' old and new values in turn: a new value can take the
    memory of the old one. With `checked`, one more output reports on each range check. `places`
    are the results' labels, once any tensor has a device.
    """

    def __init__(
        self,
        stretch: Stretch,
        live: Sequence[int],
        replaced: Sequence[int | None],
        types: Sequence[type],
        checked: bool,
        device: Device | None = None,
        places: Sequence[Device | None] | None = None,
    ) -> None:
        heirs = {} if checked else _heirs(replaced)
        heirs = {
            new: old for new, old in heirs.items() if live[new] and types[old] not in NUMBER_KINDS
        }
        wanted = itertools.compress(range(len(live)), live)
        self.slots = sorted(wanted, key=lambda slot: slot not in heirs)
        self.source = stretch.program(self.slots)
        program = checks.reporting(self.source) if checked else checks.without(self.source)
        self.program, self._used = program.pruned()
        used = set(self._used)
        self.donors = [heirs[slot] for slot in self.slots if heirs.get(slot) in used]
        numbers: dict[DType, list[int]] = {}
        for value, position in enumerate(self._used):
            if types[position] in NUMBER_KINDS:
                numbers.setdefault(self.program.specs[value].dtype, []).append(position)
        self._numbers = list(itertools.starmap(_Numbers, numbers.items()))
        self._arrays = [i for i in self._used if types[i] not in NUMBER_KINDS]
        self._device = None if places is None else device or implied_device()
        if self._device and places is not None:
            labels = [places[slot] for slot in self.slots]
            labels += [None] * (len(self.program.outputs) - len(labels))
            whole = self._device.everywhere
            self._layouts = tuple([x.sharding if x and x.base == device else whole for x in labels])
        self._variants: dict[Any, tuple[Executable, Callable[[list[Any]], Sequence[Any]]]] = {}
        self._copies = self._early = 0
        self.sightings = self.launches = 0

    @property
    def compiled(self) -> bool:
        return bool(self._variants)

    def launch(self, buffers: list[Any], fused: bool, results: list[Any]) -> None:
        """Run, and append the list of outputs to `results`."""
        device = self._device
        layouts = device and bring(device, buffers, self._arrays, set(self.donors))
        if fused or (device and not device.sharding):
            held = self._held(buffers, layouts) if self.donors else ()
            executable, take = self._variants.get((held, layouts)) or self._compile(held, layouts)
            arguments = take(buffers)
            for numbers in self._numbers:
                arguments = *arguments, numbers.vector(buffers, device is None)
        else:
            on = device.sharding if device else None
            executable = functools.partial(run_op_by_op, self.program, on)
            arguments = [buffers[i] for i in self._used]
        LAUNCHES.increment()
        self.launches += 1
        with jax.enable_x64(True):
            if self._early > 0:
                uninterrupted(self._launch_early, insist=0)(executable, arguments, results)
            else:  # one C call: Ctrl-C cannot come between giving up buffers and getting new ones
                results.extend(itertools.starmap(executable, (arguments,)))

    def _launch_early(self, executable: Executable, arguments: Any, results: list[Any]) -> None:
        results.append(executable(*arguments))
        self._early -= 1
        variants = list(self._variants.items())
        self._variants.update({key: (_frameless(x), take) for key, (x, take) in variants})

    def _held(self, buffers: list[Any], layouts: Any) -> tuple[int, ...]:
        """The donors that cannot be given up."""
        held = held_elsewhere(buffers, self.donors)
        if not held:
            self._copies = 0
        elif (held, layouts) not in self._variants and self._copies < 8:
            # Now and then, as after a snapshot of the weights, a copy is cheaper than a compile.
            self._copies += 1
            with jax.enable_x64(True):
                for position in held:
                    buffers[position] = buffers[position].copy()
            return ()
        return held

    @uninterrupted
    def _compile(self, held: tuple[int, ...], layouts: Any) -> tuple[Executable, Any]:
        if mappings.running_out(len(self.program.nodes)):
            _drop_executables()
        _compiled[id(self)] = self
        donated = [old for old in self.donors if old not in held]
        arrays = list(dict.fromkeys(donated + self._arrays))
        value = {position: value for value, position in enumerate(self._used)}
        vectors = [tuple(value[i] for i in numbers.positions) for numbers in self._numbers]
        shardings = None
        if self._device:
            given = dict(zip(self._arrays, layouts, strict=True))
            whole = self._device.everywhere
            inputs = (*map(given.__getitem__, arrays), *[whole] * len(vectors))
            shardings = Shardings(inputs, self._layouts, whole)
        layout = (*[value[i] for i in arrays], *vectors)
        variant = compile_program(self.program, layout, len(donated), shardings), taker(arrays)
        if len(self._variants) >= _MAX_VARIANTS:
            self._variants.clear()
        self._early = _EARLY_LAUNCHES if donated else self._early
        self._variants[held, layouts] = variant
        return variant


_compiled: weakref.WeakValueDictionary[int, Plan] = weakref.WeakValueDictionary()


def _frameless(executable: Any) -> Any:
    """The C++ function behind an executable that has run, for which JAX has no public name."""
    return getattr(executable, "_call", None) or executable


def _drop_executables() -> None:
    """Those that are still needed come back from the cache on disk."""
    compile_program.cache_clear()
    for reference in _compiled.valuerefs():
        if plan := reference():
            plan._variants.clear()


def _heirs(replaced: Sequence[int | None]) -> dict[int, int]:
    """For each variable's last value, the input that was its first."""
    first: dict[int, int] = {}
    for old, new in zip(replaced[::2], replaced[1::2], strict=True):
        if old is not None and new is not None and new >= 0:
            first[new] = first.pop(old, old)
    return {new: ~old for new, old in first.items() if old < 0}
