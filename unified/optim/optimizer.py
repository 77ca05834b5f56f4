"""What all optimizers share: parameter groups, learning rates, and a step that is one graph."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any, ClassVar, TypeAlias

import numpy as np

from unified.core.convert import number
from unified.core.dtypes import float32, float64, promote
from unified.core.errors import ArgumentError, ShapeError
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import ASSIGN, Variable
from unified.optim.matching import Matcher, variables_in
from unified.tracing.composite import composite
from unified.tracing.guards import Unguarded

LearningRate: TypeAlias = float | Tensor | Callable[[int], float]

_RATE = TensorSpec((), float64)


class _Schedule(Unguarded):
    """Called on the host at every step, traced or not, so it may be any Python."""

    def __init__(self, function: Callable[[int], float]) -> None:
        self.function = function


class Group(MutableMapping[str, Any]):
    """Parameters and their options, as a dict like PyTorch's; also their state."""

    def __init__(self, params: list[Variable], options: Mapping[str, Any], steps: Variable) -> None:
        self.params, self.options, self._steps = params, dict(options), steps
        self._rate = Variable(0.0, trainable=False, dtype=float64)
        self._schedule: _Schedule | None = None
        self["lr"] = self.options.pop("lr")
        self.counts = Variable(np.zeros(len(params), np.int32))  # each parameter's updates
        self.state: dict[str, list[Variable]] = {}

    def rate(self) -> Tensor:
        """The learning rate for the next step."""
        context = current.context
        if self._schedule is None:
            return context.read((self._rate,))[0]
        return context.on_host(self._schedule.function, context.read((self._steps,))[0], _RATE)

    def __getitem__(self, key: str) -> Any:
        if key == "lr":
            return float(self.rate())
        return self.params if key == "params" else self.options[key]

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "lr":
            if isinstance(value, int | float) and not value >= 0:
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


class Optimizer:
    """`params` is a module, any nest of variables, or PyTorch's list of parameter groups.

    A subclass gives `settings` and `update`, and may give `prepare`.
    """

    nonnegative: ClassVar[tuple[str, ...]] = ("weight_decay", "momentum", "eps")

    def __init__(self, params: Any, **defaults: Any) -> None:
        self.defaults = defaults
        self.param_groups: list[Group] = []
        self.steps = Variable(0)
        self._named: dict[str, Variable] = {}
        params = list(params) if isinstance(params, Iterator) else params
        if isinstance(params, list | tuple) and params and all(map(_is_group, params)):
            for group in params:
                self.add_param_group(group)
        else:
            self._add(variables_in(params), {})
        if not self._named:
            raise ArgumentError(f"{type(self).__name__} got no parameters")

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        """More parameters, under "params", with any options that differ from the defaults."""
        options = dict(group)
        prefix = f"{len(self.param_groups)}.params."
        named = variables_in(options.pop("params"))
        self._add({(prefix + name).rstrip("."): x for name, x in named.items()}, options)

    def _add(self, named: dict[str, Variable], options: dict[str, Any]) -> None:
        if not set(named.values()).isdisjoint(self._named.values()):
            raise ArgumentError("a parameter can be in only one group")
        options = self.defaults | options
        for name in self.nonnegative:
            if not options.get(name, 0) >= 0:
                raise ArgumentError(f"{name} cannot be {options[name]}")
        group = Group(list(dict.fromkeys(named.values())), options, self.steps)
        self._state(group, self.settings(group.options)[0])
        self.param_groups.append(group)
        self._named = self._named | named
        self._match = Matcher(self._named)

    @property
    def lr(self) -> Any:
        """The first group's learning rate for the next step. Setting it sets every group's."""
        return self.param_groups[0]["lr"]

    @lr.setter
    def lr(self, lr: LearningRate) -> None:
        for group in self.param_groups:
            group["lr"] = lr

    def settings(self, options: Mapping[str, Any]) -> tuple[tuple[str, ...], dict[str, Any]]:
        """The names of the tensors kept for each parameter, and the values that `prepare` gets.

        A bool is passed as it is, and selects a graph. A number arrives as a float64 tensor, so it
        can change without a compile. An option of 0 may be left out, with the work that it needs.
        """
        raise NotImplementedError

    @staticmethod
    def prepare(counts: Tensor, **values: Any) -> dict[str, Any]:
        """Scalar work, done once: a vector in the result has one element for each parameter."""
        return values

    @staticmethod
    def update(param: Tensor, grad: Tensor, state: dict[str, Tensor], **values: Any) -> Tensor:
        """One parameter's next value. It replaces the entries of `state` with theirs."""
        raise NotImplementedError

    def step(self, grads: Any) -> None:
        """Update each parameter whose gradient is not None."""
        found = self._match(grads)
        context = current.context
        # Every group's update is made before any is written, so an error changes nothing.
        updates = [self._updated(group, found) for group in self.param_groups]
        (steps,) = context.read((self.steps,))
        updates.append(([self.steps], [context.on_host(_successor, steps, steps.spec)]))
        for variables, values in updates:
            context.write(variables, values)
        context.cut()

    def _updated(
        self, group: Group, found: dict[Variable, Any]
    ) -> tuple[list[Variable], list[Tensor]]:
        active = tuple([i for i, param in enumerate(group.params) if param in found])
        if not active:
            return [], []
        names, values = self.settings(group.options)
        columns = [group.params, *self._state(group, names)]
        variables = [column[i] for column in columns for i in active] + [group.counts]
        numbers = {name: x for name, x in values.items() if type(x) is not bool}
        return variables, _update_group(
            *[found[param] for param in variables[: len(active)]],
            *current.context.read(variables),
            group.rate(),
            *[number(x, float64) for x in numbers.values()],
            rule=type(self),
            active=active,
            state_names=names,
            number_names=("lr", *numbers),
            **{name: x for name, x in values.items() if type(x) is bool},
        )

    def _state(self, group: Group, names: tuple[str, ...]) -> list[list[Variable]]:
        for name in names:
            if name not in group.state:
                group.state[name] = [
                    Variable(np.zeros(param.shape, promote(param.dtype, float32)), trainable=False)
                    for param in group.params
                ]
        return [group.state[name] for name in names]


def _is_group(item: Any) -> bool:
    return isinstance(item, Mapping) and "params" in item


def _successor(count: int) -> int:
    return count + 1


@composite
def _update_group(
    *tensors: Tensor,
    rule: type[Optimizer],
    active: tuple[int, ...],
    state_names: tuple[str, ...],
    number_names: tuple[str, ...],
    **flags: bool,
) -> list[Tensor]:
    """From (gradients, parameters, each kind of state, counts, numbers) to their new values."""
    n, end = len(active), len(tensors) - len(number_names) - 1
    grads, params, *state = (list(tensors[start : start + n]) for start in range(0, end, n))
    counts, *numbers = tensors[end:]
    counts += 1 if n == counts.size else np.isin(range(counts.size), active).astype(counts.dtype)
    values = rule.prepare(counts, **dict(zip(number_names, numbers, strict=True)), **flags)
    for i, (param, grad) in enumerate(zip(params, grads, strict=True)):
        if grad.shape != param.shape:
            raise ShapeError(f"a gradient of {grad.spec} does not fit a parameter of {param.spec}")
        dtype = promote(param.dtype, float32)
        own = {
            name: _for_parameter(x, active[i], np.finfo(dtype).dtype) for name, x in values.items()
        }
        kept = {name: column[i] for name, column in zip(state_names, state, strict=True)}
        params[i] = ASSIGN(
            rule.update(param.astype(dtype), grad.astype(dtype), kept, **own), spec=param.spec
        )
        for name, column in zip(state_names, state, strict=True):
            column[i] = ASSIGN(kept[name], spec=column[i].spec)
    return [*params, *(x for column in state for x in column), counts]


def _for_parameter(value: Any, position: int, dtype: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return value.astype(dtype)[position] if value.ndim else value.astype(dtype)
