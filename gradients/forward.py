"""Forward mode: a context in which tensors carry tangents along."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import unified as un
from gradients.tangents import push
from gradients.transforms import renewed, split_aux
from unified.core import nest
from unified.core.context import AbstractContext
from unified.core.convert import as_tensor
from unified.core.errors import DTypeError
from unified.core.op import OPS, Attrs, Op
from unified.core.pairing import pairs
from unified.core.program import Program
from unified.core.tensor import Tensor
from unified.core.thread import current, restoring
from unified.core.variable import Variable
from unified.nn.module import as_module
from unified.ops.creation import conformed

_COPY = OPS["positive"]


class _Holder(weakref.ref[Tensor]):
    """Stands for a tensor without keeping it, so that its tangent goes when it does."""

    __slots__ = ("serial",)
    serial: int


class ForwardContext(AbstractContext):
    """Hands each op or program on to its parent as one program that gives the tangents too."""

    def __init__(self) -> None:
        self._tangents: dict[int, Tensor] = {}  # by a tensor's serial number
        self._holders: dict[int, _Holder] = {}
        self._variables: dict[Tensor, Tensor] = {}  # each with its tangent
        self._reads: dict[Tensor, tuple[int, Tensor]] = {}  # a value's serial, and its stand-in

    @restoring
    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        self._holders.clear()  # their callbacks hold this context
        self._tangents.clear()

    def attach(self, x: Tensor, tangent: Tensor) -> None:
        """Give a tensor, or every value that is read from a variable, this tangent."""
        if isinstance(x, Variable):
            self._variables[x] = tangent
            return
        holder = self._holders[x.serial] = _Holder(x, self._forget)
        holder.serial = x.serial
        self._tangents[x.serial] = tangent

    def _forget(self, holder: Any) -> None:
        self._holders.pop(holder.serial, None)
        self._tangents.pop(holder.serial, None)

    def tangent_of(self, x: Tensor) -> Tensor | None:
        return self._tangents.get(x.serial)

    def execute(self, op: Op | Program, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        tangents = [self._tangents.get(x.serial) for x in inputs]
        still = all(t is None for t in tangents)
        if isinstance(op, Op):
            if still:
                return self.parent.execute(op, inputs, attrs)
            op = Program.of_op(op, tuple([x.spec for x in inputs]), attrs)
        elif still:
            return self.parent.call(op, inputs)
        inside, current.context = current.context, self.parent
        try:
            outputs, pushed = push(op, inputs, tangents)
        finally:
            current.context = inside
        for x, tangent in zip(outputs, pushed, strict=True):
            if tangent is not None:
                self.attach(x, tangent)
        return outputs

    def call(self, program: Program, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.execute(program, inputs, ())

    def read(self, variables: Sequence[Variable]) -> Sequence[Tensor]:
        values = self.parent.read(variables)
        return list(map(self._moved, variables, values)) if self._variables else values

    def _moved(self, variable: Variable, value: Tensor) -> Tensor:
        """A stand-in has the tangent: a snapshot from before may be this very value."""
        if variable not in self._variables:
            return value
        if variable not in self._reads or self._reads[variable][0] != value.serial:
            (stand_in,) = self.parent.execute(_COPY, (value,), ())
            self.attach(stand_in, self._variables[variable])
            self._reads[variable] = value.serial, stand_in
        return self._reads[variable][1]

    def cut(self) -> None:
        """No step ends inside a derivative."""

    def tracks(self, tensor: Tensor) -> bool:
        return tensor.serial in self._tangents or self.parent.tracks(tensor)


def jvp(
    fn: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fn(*primals)`, and its derivative in the direction `tangents`, in one forward pass.

    `tangents` is nested like `primals`; a module's is a dict by parameter name, and None holds an
    argument still. With `has_aux`, `fn` returns (result, anything), and that comes third.
    """
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise DTypeError("jvp takes a tuple of arguments and one of tangents: jvp(f, (x,), (v,))")
    given, context = list(pairs(primals, tangents, "tangents")), ForwardContext()
    moving = renewed([None if t is None else x for x, t in given], "give it None as its tangent")
    arguments = [old if x is None else x for x, (old, _) in zip(moving, given, strict=True)]
    for x, (_, tangent) in zip(moving, given, strict=True):
        module = as_module(x)
        tensors = x if module is None else module.parameter_dict()
        for tensor, part in pairs(tensors, tangent, "tangents"):
            if tensor is not None and part is not None:
                context.attach(tensor, _fitted(part, tensor))
    with context:
        result, *aux = split_aux(fn(*nest.unflatten(nest.flatten(primals)[1], arguments)), has_aux)
        leaves, structure = nest.flatten(result)
        values = [None if x is None else as_tensor(x) for x in leaves]
        pushed = [None if x is None else context.tangent_of(x) for x in values]
    pushed = [
        un.zeros_like(x) if t is None and x is not None else t
        for x, t in zip(values, pushed, strict=True)
    ]
    return nest.unflatten(structure, values), nest.unflatten(structure, pushed), *aux


def _fitted(tangent: Any, x: Tensor) -> Tensor:
    return conformed(tangent, x, lambda y: f"a tangent of {y} does not fit an argument of {x.spec}")
