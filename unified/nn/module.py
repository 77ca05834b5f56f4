"""Modules: objects that hold variables and other modules."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from unified.core.convert import TensorLike
from unified.core.dtypes import FLOAT, KINDS, as_dtype
from unified.core.errors import ArgumentError, DTypeError, Error
from unified.core.snapshots import taken_from
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.core.variable import Variable
from unified.nn.contents import Contents, Memo, outline, replace_variables, unique, unwrapped
from unified.nn.hooks import Hook, call_with_hooks
from unified.nn.parameters import Buffer, Replaced, variable_like


class Mismatch(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """Subclass it and define `forward`.

    Variables and modules are found in its attributes, also inside lists, tuples and dicts.
    """

    __slots__ = ("__dict__", "__weakref__", "_memo")
    training = True
    _hooks: tuple[Hook, ...] = ()
    _memo: Memo

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        object.__setattr__(module, "_memo", Memo())
        return module

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)  # a copy searches for itself

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._hooks:
            return call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        is_array = type(value) is Tensor or isinstance(value, np.ndarray | jax.Array)
        if is_array and isinstance(vars(self).get(name), Variable):
            raise DTypeError(
                f"{type(self).__name__}.{name} is a variable, and an array in its place would be "
                f"neither trained nor saved; use .{name}.assign(value), or give a new variable"
            )
        super().__setattr__(name, value)

    def _members(self) -> tuple[dict[str, Any], ...]:
        """The dicts in which to look for variables and modules."""
        return (vars(self),)

    def _contents(self) -> Contents:
        found = self._memo.contents
        if found is None or not found.is_current():
            found = self._memo.contents = Contents(self)
        return found

    def register_buffer(self, name: str, tensor: TensorLike, persistent: bool = True) -> None:
        """Short for `self.name = nn.Buffer(tensor, persistent)`."""
        setattr(self, name, None if tensor is None else Buffer(tensor, persistent))

    def add_module(self, name: str, member: Any) -> None:
        """Short for `self.name = member`."""
        setattr(self, name, member)

    register_module = register_parameter = add_module

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> Hook:
        """`hook(module, args)` runs before each call, and may return other arguments."""
        return Hook(self, hook, before=True)

    def register_forward_hook(self, hook: Callable[..., Any]) -> Hook:
        """`hook(module, args, output)` runs after each call, and may return another output."""
        return Hook(self, hook, before=False)

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        """This module, named "", and all those inside it, each once."""
        return iter(unique({"": self, **self._contents().modules}).items())

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly inside this one, each once."""
        return iter(unique(self._contents().children).items())

    def children(self) -> Iterator[Module]:
        return (module for _, module in self.named_children())

    def get_submodule(self, name: str) -> Module:
        """The module with this dotted name."""
        modules = {"": self, **self._contents().modules}
        if name not in modules:
            raise ArgumentError(f"{type(self).__name__} has no module named {name!r}")
        return modules[name]

    def parameter_dict(self) -> dict[str, Variable]:
        """Every variable but the buffers, frozen or not. A tied one comes once."""
        return self._contents().parameters.copy()

    def named_parameters(self, recurse: bool = True) -> Iterator[tuple[str, Variable]]:
        return self._named(self._contents().parameters, recurse)

    def parameters(self, recurse: bool = True) -> list[Variable]:
        return [variable for _, variable in self.named_parameters(recurse)]

    def named_buffers(self, recurse: bool = True) -> Iterator[tuple[str, Variable]]:
        return self._named(self._contents().buffers, recurse)

    def buffers(self, recurse: bool = True) -> list[Variable]:
        return [variable for _, variable in self.named_buffers(recurse)]

    def _named(self, named: Mapping[str, Any], recurse: bool) -> Iterator[tuple[str, Variable]]:
        if recurse:
            return iter(named.items())
        inner = tuple(f"{name}." for name in self._contents().children)
        return (item for item in named.items() if not item[0].startswith(inner))

    def variable_dict(self) -> dict[str, Variable]:
        """The variables that are saved, with a tied one under each of its names."""
        named = self._contents().variables.items()
        return {name: x for name, x in named if not isinstance(x, Buffer) or x.persistent}

    def state_dict(self) -> dict[str, Tensor]:
        """The values of the variables now, by dotted name. Training on does not change them."""
        variables = self.variable_dict()  # read together, as another thread may be training
        values = current.context.read(list(variables.values()))
        return dict(zip(variables, map(taken_from, variables.values(), values), strict=True))

    def load_state_dict(self, state: Mapping[str, TensorLike], strict: bool = True) -> Mismatch:
        """Assign the variables by name. If anything does not fit, none is changed."""
        variables = self.variable_dict()
        given = {variables[name] for name in state if name in variables}
        mismatch = Mismatch(
            [name for name, variable in variables.items() if variable not in given],
            [name for name in state if name not in variables],
        )
        if strict and any(mismatch):
            raise ArgumentError(
                f"the state does not fit {type(self).__name__}: missing {mismatch.missing_keys}, "
                f"unexpected {mismatch.unexpected_keys}"
            )
        values = {}
        for name in filter(variables.__contains__, state):
            variable, value = variables[name], state[name]
            try:
                values[variable] = variable.fitted(value, exact_shape=True)
            except Error as error:
                raise type(error)(f"{name}: {error.args[0]}") from None
        current.context.write(list(values), list(values.values()))
        return mismatch

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` on every module inside this one, children first, and then on this one."""
        named = dict(self.named_modules())
        open_names: list[str] = []
        for name in [*named][1:]:
            while open_names and not name.startswith(f"{open_names[-1]}."):
                fn(named[open_names.pop()])
            open_names.append(name)
        for name in [*reversed(open_names), ""]:
            fn(named[name])
        return self

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and in every module inside; dropout and batch norm read it."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set whether tapes watch the parameters. If not, their gradients are None."""
        for parameter in self.parameters():
            parameter.trainable = requires_grad and parameter.spec.kind >= FLOAT
        return self

    def freeze(self) -> Self:
        return self.requires_grad_(False)

    def unfreeze(self) -> Self:
        return self.requires_grad_(True)

    def astype(self, dtype: Any) -> Self:
        """Replace each floating-point variable with one of `dtype`. Make optimizers afterwards."""
        dtype = as_dtype(dtype)
        if KINDS[dtype] != FLOAT:
            raise DTypeError(f"a module can be cast to a floating-point dtype, not to {dtype}")
        new = {  # cast on the host, since each shape would compile
            x: variable_like(x, x.numpy().astype(dtype)).move(x.place)
            for x in self._contents().variables.values()
            if x.spec.kind == FLOAT and x.dtype != dtype
        }
        replace_variables(self, new, set())
        Replaced.note(new)
        for module in self.modules():  # or an earlier search would keep the old variables alive
            module._contents()
        return self

    def to_device(self, device: Any) -> Self:
        """Move to `device`. The variables stay the same objects, so optimizers go on."""
        for variable in self._contents().variables.values():
            variable.move(device)
        return self

    def to(self, device: Any = None, dtype: Any = None) -> Self:
        """`to_device`, `astype`, or both. A dtype may come first."""
        if isinstance(device, np.dtype | type):
            device, dtype = None, device
        if device is not None:
            self.to_device(device)
        return self if dtype is None else self.astype(dtype)

    def extra_repr(self) -> str:
        """The settings to print: by default, the public attributes that are plain values."""
        return ", ".join(
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if isinstance(value, int | float | str | tuple)
            and name != "training"
            and not name.startswith("_")
            and not any(isinstance(x, Module | Tensor) for x in jax.tree.leaves(value))
        )

    def __repr__(self) -> str:
        rows = list(outline(self))
        depths = [(len(label) - len(label.lstrip())) // 2 for label, _ in rows]
        lines = []
        for (label, module), depth, then in zip(rows, depths, [*depths[1:], 0], strict=True):
            name, settings = type(module).__name__, module.extra_repr()
            if then > depth:
                lines += [f"{label}{name}(", *[f"{'  ' * then}{settings}"] * bool(settings)]
            else:
                lines.append(f"{label}{name}({settings})")
                lines += [f"{'  ' * level})" for level in reversed(range(then, depth))]
        return "\n".join(lines)


def as_module(x: Any) -> Module | None:
    """`x`, or what it traces, if that is a module."""
    x = unwrapped(x)
    return x if isinstance(x, Module) else None
