"""The gradient rules, and the three tables that say what each one does without."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from unified.core.errors import ArgumentError
from unified.core.op import OPS, Attrs, Op
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor


class Vjp:
    """The gradient for one input. The function's first parameter gets the output's gradient
    (a tuple, for several outputs). Its other parameters ask for things by name:

    - one of the op's inputs or outputs, which the tape then keeps;
    - such a name plus `_spec`, for only the shape and dtype;
    - one of the op's attributes;
    - `index`, the input's position among an op's `*inputs`.
    """

    def __init__(self, op: Op, function: Callable[..., Any]) -> None:
        self._op, self._function = op, function
        self._asks = list(inspect.signature(function).parameters)[1:]
        self._finds = functools.lru_cache(maxsize=64)(self._find_all)
        tensors = op.inputs + op.outputs
        known = {*tensors, *(f"{name}_spec" for name in tensors), *op.attributes, "index"}
        if unknown := [name for name in self._asks if name not in known]:
            raise ArgumentError(
                f"the rule for {op} asks for {unknown[0]!r}; it can ask for {sorted(known)}"
            )

    def _place(self, name: str, arity: int) -> int | slice:
        """Where the named tensor is among the op's inputs followed by its outputs."""
        op = self._op
        if name not in op.inputs:
            return arity + op.outputs.index(name)
        position = op.inputs.index(name)
        return slice(position, arity) if op.variadic and name == op.inputs[-1] else position

    def keeps(self, arity: int) -> set[int]:
        """The positions of the tensors that it needs, when the op has this many inputs."""
        names = set(self._asks) & {*self._op.inputs, *self._op.outputs}
        places = [self._place(name, arity) for name in names]
        runs = [range(p.start, p.stop) if isinstance(p, slice) else (p,) for p in places]
        return {position for run in runs for position in run}

    def __call__(
        self,
        gradient: Any,
        position: int,
        tensors: Sequence[Tensor | None],
        specs: Sequence[TensorSpec],
        attrs: Attrs,
    ) -> Any:
        given = (tensors, specs, attrs, (position - len(self._op.inputs) + 1,))
        finds = self._finds(len(specs) - len(self._op.outputs))
        return self._function(gradient, **{name: given[kind][at] for name, kind, at in finds})

    def _find_all(self, arity: int) -> list[tuple[str, int, Any]]:
        """Each thing that it asks for: among the tensors, specs, attributes or index, and where."""
        op, finds = self._op, list[tuple[str, int, Any]]()
        for name in self._asks:
            if name in op.inputs or name in op.outputs:
                finds.append((name, 0, self._place(name, arity)))
            elif name in op.attributes:
                finds.append((name, 2, op.attributes.index(name)))
            elif name == "index":
                finds.append((name, 3, 0))
            else:
                finds.append((name, 1, self._place(name.removesuffix("_spec"), arity)))
        return finds


class Rule:
    """An op's VJPs, one for each input, and its tables.

    `unused_gradients` are the outputs whose gradient arrives as None, not zeros, if it is missing.
    `unused_inputs` and `unused_outputs` are never kept; they follow from what the VJPs ask for.
    """

    def __init__(
        self,
        op: Op,
        functions: Sequence[Callable[..., Any] | None],
        unused_gradients: Sequence[int],
    ) -> None:
        self.op = op
        self.vjps = tuple(function and Vjp(op, function) for function in functions)
        self.differentiable = any(self.vjps)
        arity = len(op.inputs)
        kept = {position for vjp in self.vjps if vjp for position in vjp.keeps(arity)}
        self.unused_gradients = tuple(sorted(unused_gradients))
        self.unused_inputs = tuple(i for i in range(arity) if i not in kept)
        self.unused_outputs = tuple(i for i in range(len(op.outputs)) if arity + i not in kept)

    def vjp(self, position: int) -> Vjp | None:
        return self.vjps[min(position, len(self.vjps) - 1)]

    def __repr__(self) -> str:
        if not self.differentiable:
            return f"Rule({self.op}: not differentiable)"
        return (
            f"Rule({self.op}: unused_gradients={self.unused_gradients}, "
            f"unused_inputs={self.unused_inputs}, unused_outputs={self.unused_outputs})"
        )


class Registry(Mapping[str, Rule]):
    """The rules, by the op's name."""

    def __init__(self) -> None:
        self.rules: dict[Op, Rule] = {}
        self.on_change: list[Callable[[], None]] = []

    def add(self, rule: Rule) -> None:
        if rule.op in self.rules:
            raise ArgumentError(f"{rule.op} already has a gradient rule")
        self.rules[rule.op] = rule
        for listener in self.on_change:
            listener()

    def __getitem__(self, name: str | Op) -> Rule:
        return self.rules[OPS[name] if isinstance(name, str) else name]

    def __iter__(self) -> Iterator[str]:
        return (name for name, op in OPS.items() if op in self.rules)

    def __len__(self) -> int:
        return sum(1 for _ in self)


registry = Registry()


def _as_op(op: Op | str) -> Op:
    if isinstance(op, Op):
        return op
    name = op if isinstance(op, str) else getattr(op, "__name__", repr(op))
    if name not in OPS:
        raise ArgumentError(f"there is no op named {name!r}; un.define_op makes one")
    return OPS[name]


def register(
    op: Op | str, *vjps: Callable[..., Any] | None, unused_gradients: Sequence[int] = ()
) -> None:
    """Give an op its gradient: one function for each input, or None if no gradient flows to it.

    `register(op, lambda g, y: g * y, lambda g, x: g * x)` is the rule for `x * y`. `Vjp` lists
    what a function may ask for. Broadcasting and dtype promotion are undone for it.
    """
    op = _as_op(op)
    if len(vjps) != len(op.inputs):
        raise ArgumentError(
            f"{op} needs one function, or None, for each of its inputs {op.inputs}; got {len(vjps)}"
        )
    if not set(unused_gradients) <= set(range(len(op.outputs))):
        raise ArgumentError(f"{op} has {len(op.outputs)} outputs, so not {tuple(unused_gradients)}")
    registry.add(Rule(op, vjps, unused_gradients))


def not_differentiable(*ops: Op | str) -> None:
    """Declare that no gradient flows through these ops."""
    for op in map(_as_op, ops):
        register(op, *[None] * len(op.inputs))
