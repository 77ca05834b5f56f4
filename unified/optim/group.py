"""A group of parameters with its options, its learning rate and its state."""

from collections.abc import Callable, Hashable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from unified.core.convert import TensorLike
from unified.core.devices import Device
from unified.core.dtypes import float32, float64, promote
from unified.core.errors import ArgumentError
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import Setting, current
from unified.core.variable import Variable
from unified.tracing.objects import Unguarded

LearningRate: TypeAlias = float | Tensor | Callable[[int], float]
Pack: TypeAlias = tuple[int, ...]  # positions of parameters

_RATE = TensorSpec((), float64)
_SMALL = 8192  # elements; for larger parameters, the copies cost more than the buffers saved


class _Schedule(Unguarded):
    """Called on the host at every step, traced or not, so it may be any Python."""

    def __init__(self, function: Callable[[int], float]) -> None:
        self.function = function


class Group(MutableMapping[str, Any]):
    """Reads and writes like one of PyTorch's `param_groups`.

    Each buffer adds over a microsecond to a step, so small parameters that are always updated
    together form a pack, whose state is one flat variable for each name. A large one is alone.
    """

    def __init__(self, params: list[Variable], options: Mapping[str, Any], steps: Variable) -> None:
        self.params, self.options, self._steps = params, dict(options), steps
        self._rate = bookkeeping(0.0, float64)
        self._schedule: _Schedule | None = None
        self["lr"] = self.options.pop("lr")
        self.counts = bookkeeping(np.zeros(len(params), np.int32))  # each parameter's updates
        kinds = [
            (x.dtype, x.trainable, x.place and x.device) if x.size <= _SMALL else i
            for i, x in enumerate(params)
        ]
        self.packs = _split((tuple(range(len(params))),), kinds)
        self.state: dict[str, list[Variable]] = {}  # one for each pack

    def rate(self) -> Tensor:
        """The learning rate for the next step."""
        context = current.context
        if self._schedule is None:
            return context.read((self._rate,))[0]
        return context.on_host(self._schedule.function, context.read((self._steps,))[0], _RATE)

    def state_variables(self, name: str) -> list[Variable]:
        """Zeros at first."""
        if name not in self.state:
            zeros = [np.broadcast_to(np.zeros((), state_dtype(x)), x.shape) for x in self.params]
            self.state[name] = [self._joined(pack, zeros) for pack in self.packs]
        return self.state[name]

    def state_by_parameter(self, name: str) -> list[TensorLike]:
        values: list[TensorLike] = [None] * len(self.params)
        for pack, variable in zip(self.packs, self.state[name], strict=True):
            values[pack[0]] = variable.value
            if len(pack) > 1:
                ends = np.cumsum([self.params[i].size for i in pack])
                for i, piece in zip(pack, np.split(variable.on_host().copy(), ends), strict=False):
                    values[i] = piece.reshape(self.params[i].shape)
        return values

    def repack(self, kinds: Sequence[Hashable], state: Mapping[str, Sequence[TensorLike]]) -> None:
        """Part the parameters of different kinds, and give each its `state`."""
        packs = _split(self.packs, kinds)
        joined = {name: [self._joined(pack, xs) for pack in packs] for name, xs in state.items()}
        if packs != self.packs:
            self.packs, self.state = packs, joined
            return
        for name, variables in joined.items():  # the same variables, so that no trace is lost
            current.context.write(self.state[name], [x.value for x in variables])

    def _joined(self, pack: Pack, values: Sequence[TensorLike]) -> Variable:
        flat = (
            np.concatenate([np.ravel(np.asarray(values[i])) for i in pack])
            if pack[1:]
            else values[pack[0]]
        )
        first = self.params[pack[0]]
        # Sharded like its parameter. On a single device, it follows by itself.
        sharded = not pack[1:] and first.place is not first.device
        return bookkeeping(flat, state_dtype(first), first.place if sharded else None)

    def __getitem__(self, key: str) -> Any:
        if key == "lr":
            return float(self.rate())
        return self.params if key == "params" else self.options[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "lr":
            if isinstance(value, int | float | np.number) and not value >= 0:
                raise ArgumentError(f"a learning rate cannot be {value}")
            if not callable(value):
                self._rate.assign(value)
            self._schedule = _Schedule(value) if callable(value) else None
        elif key == "params":
            raise ArgumentError("a group's parameters are fixed; use add_param_group")
        else:
            self.options[key] = value

    def __delitem__(self, key: str) -> None:
        del self.options[key]

    def __iter__(self) -> Iterator[str]:
        return iter(["params", "lr", *self.options])

    def __len__(self) -> int:
        return 2 + len(self.options)

    @property
    def scheduled(self) -> bool:
        return self._schedule is not None


def bookkeeping(value: TensorLike, dtype: Any = None, place: Device | None = None) -> Variable:
    """Whatever the default device, it has none: it goes wherever the parameters do."""
    with Setting(device=place):
        return Variable(value, trainable=False, dtype=dtype)


def state_dtype(param: Tensor) -> Any:
    return promote(param.dtype, float32)


def _split(packs: Sequence[Pack], kinds: Sequence[Hashable]) -> tuple[Pack, ...]:
    parts: dict[Hashable, list[int]] = {}
    for number, pack in enumerate(packs):
        for i in pack:
            parts.setdefault((number, kinds[i]), []).append(i)
    return tuple(map(tuple, parts.values()))
