"""What all optimizers share: parameter groups, the step, and state that can be saved."""

import functools
from collections.abc import Iterator, Mapping
from itertools import compress
from typing import Any, ClassVar

import numpy as np

from unified.core.convert import TensorLike, as_tensor, number
from unified.core.devices import Device
from unified.core.dtypes import float64
from unified.core.errors import ArgumentError, GradientError, ShapeError
from unified.core.op import taker
from unified.core.snapshots import taken_from
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import Variable
from unified.ops.callbacks import plus_one
from unified.optim.group import Group, LearningRate, Pack, bookkeeping
from unified.optim.matching import Matcher, variables_in
from unified.optim.update import update_group


class Optimizer:
    """`params` is a module, any nest of variables, or PyTorch's list of parameter groups.

    A subclass gives `settings` and `update`, and may give `prepare`.
    """

    nonnegative: ClassVar[tuple[str, ...]] = ("weight_decay", "momentum", "eps")

    def __init__(self, params: Any, **defaults: Any) -> None:
        self.defaults = defaults
        self.param_groups: list[Group] = []
        self.steps = bookkeeping(0)
        self._match = Matcher()
        params = list(params) if isinstance(params, Iterator) else params
        if isinstance(params, list | tuple) and params and all(map(_is_group, params)):
            for group in params:
                self.add_param_group(group)
        else:
            self._add(variables_in(params), {})
        if not self._match.paths:
            raise ArgumentError(f"{type(self).__name__} got no parameters")

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        """More parameters, under "params", with any options that differ from the defaults."""
        options = dict(group)
        prefix = f"{len(self.param_groups)}.params."
        named = variables_in(options.pop("params"))
        self._add({(prefix + name).rstrip("."): x for name, x in named.items()}, options)

    def _add(self, named: dict[str, Variable], options: dict[str, Any]) -> None:
        if any(x in self._match.paths for x in named.values()):
            raise ArgumentError("a parameter can be in only one group")
        options = self.defaults | options
        self.check(options)
        group = Group(list(dict.fromkeys(named.values())), options, self.steps)
        for name in self.settings(group.options)[0]:
            group.state_variables(name)  # now, so that the first step is like the second
        self.param_groups.append(group)
        self._match.add(named)

    @property
    def lr(self) -> Any:
        """The first group's learning rate for the next step. Setting it sets every group's."""
        return self.param_groups[0]["lr"]

    @lr.setter
    def lr(self, lr: LearningRate) -> None:
        for group in self.param_groups:
            group["lr"] = lr

    def check(self, options: Mapping[str, Any]) -> None:
        """Raise if a group cannot have these options."""
        for name in self.nonnegative:
            if not options.get(name, 0) >= 0:
                raise ArgumentError(f"{name} cannot be {options[name]}")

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
        """A parameter's next value. It replaces the entries of `state` with theirs.

        It must work element by element: small parameters arrive joined into one vector.
        """
        raise NotImplementedError

    def step(self, grads: Any = None) -> None:
        """Update each parameter whose gradient is not None. It raises if all of them are.

        It warns, once, about a trainable parameter whose first gradient is None.
        """
        found = self._match(grads)
        if not found and (grads is None or any(x.trainable for x in self._match.paths)):
            raise GradientError(
                "step got no gradient for any parameter; compute all of the loss inside `with "
                "gr.Tape() as tape:`, and call opt.step(tape.gradient(loss, model)). "
                "tape.explain(loss, model) says why a gradient is None"
            )
        context = current.context
        # Every group's update is made before any is written, so an error changes nothing.
        (steps,) = context.read((self.steps,))
        variables, values = [self.steps], [context.on_host(plus_one, steps, steps.spec)]
        for group in self.param_groups:
            written, updated = self._updated(group, found)
            variables += written
            values += updated
        context.write(variables, values)
        context.cut()

    def _updated(
        self, group: Group, found: dict[Variable, Any]
    ) -> tuple[list[Variable], list[Tensor]]:
        names, values = self.settings(group.options)
        active = tuple(map(found.__contains__, group.params))
        if True not in active:
            return [], []
        if Device.in_use or False in active:
            kinds = [(on, x.place and x.device) for on, x in zip(active, group.params, strict=True)]
            if any(len({kinds[i] for i in pack}) > 1 for pack in group.packs):
                group.repack(kinds, {name: group.state_by_parameter(name) for name in group.state})
        chosen, packs, take = _selection(group.packs, active)
        variables = [*take(group.params)]
        grads = list(map(found.__getitem__, variables))
        for name in names:
            variables += compress(group.state_variables(name), chosen)
        variables.append(group.counts)
        numbers = {"lr": group.rate()}
        flags = {"maximize": True} if group.options.get("maximize") else {}
        for name, value in values.items():
            if type(value) is bool:
                flags[name] = value
            else:
                numbers[name] = number(value, float64)
        return variables, update_group(
            *grads,
            *current.context.read(variables),
            *numbers.values(),
            rule=type(self),
            packs=packs,
            state_names=names,
            number_names=tuple(numbers),
            **flags,
        )

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot: "steps", "lr.<group>", and each parameter's "<parameter>.<name>"."""
        state: dict[str, TensorLike] = {"steps": self.steps}
        for index, group in enumerate(self.param_groups):
            if not group.scheduled:
                state[f"lr.{index}"] = group.rate()
            columns = {name: group.state_by_parameter(name) for name in group.state}
            for name, values in {"step": list(group.counts.numpy()), **columns}.items():
                state.update(zip(self._keys(group, name), values, strict=True))
        return {key: taken_from(self, as_tensor(value)) for key, value in state.items()}

    def load_state_dict(self, state: Mapping[str, TensorLike], strict: bool = True) -> None:
        """Go on from a `state_dict`. If anything does not fit, nothing is changed.

        Unless `strict`, what is missing stays as it is, and what is unexpected is ignored.
        """
        own = self.state_dict()
        if strict and own.keys() != state.keys():
            raise ArgumentError(
                f"the state does not fit {type(self).__name__}: missing "
                f"{sorted(own.keys() - state.keys())}, "
                f"unexpected {sorted(state.keys() - own.keys())}"
            )
        state = {key: as_tensor(state.get(key, value)) for key, value in own.items()}
        for key, value in state.items():
            if value.shape != own[key].shape or value.spec.kind != own[key].spec.kind:
                raise ShapeError(f"{key}: cannot assign {value.spec} to state of {own[key].spec}")
        self.steps.assign(int(state["steps"]))
        for index, group in enumerate(self.param_groups):
            if not group.scheduled:
                group["lr"] = float(state[f"lr.{index}"])
            counts = [int(state[key]) for key in self._keys(group, "step")]
            self._match.waiting.difference_update(compress(group.params, counts))
            group.counts.assign(np.array(counts, np.int32))
            group.repack(
                counts,
                {name: [state[key] for key in self._keys(group, name)] for name in group.state},
            )

    def __repr__(self) -> str:
        lines = []
        for group in self.param_groups:
            options = {"lr": "<schedule>" if group.scheduled else group["lr"], **group.options}
            settings = ", ".join(f"{name}={value}" for name, value in options.items())
            lines.append(f"<{len(group.params)} parameters>, {settings}")
        inner = "".join(f"\n  {line}" for line in lines) + "\n" if lines[1:] else "".join(lines)
        return f"{type(self).__name__}({inner})"

    def _keys(self, group: Group, name: str) -> list[str]:
        return [f"{self._match.paths[param]}.{name}".lstrip(".") for param in group.params]


@functools.lru_cache(maxsize=256)
def _selection(packs: tuple[Pack, ...], active: tuple[bool, ...]) -> tuple[list[bool], Any, Any]:
    """Whether each pack is updated, those that are, and what takes their parameters from a list."""
    chosen = [active[pack[0]] for pack in packs]
    packs = tuple(compress(packs, chosen))
    return chosen, packs, taker([i for pack in packs for i in pack])


def _is_group(item: Any) -> bool:
    return isinstance(item, Mapping) and "params" in item
