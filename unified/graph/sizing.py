"""Checks arguments against specs, and fits a graph with unknown sizes to known ones."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from unified.core.convert import TensorLike, as_tensor, from_host, holds_tensor
from unified.core.errors import DTypeError, Error, ShapeError
from unified.core.inference import map_sizes, register_container, sizes_in, with_sizes
from unified.core.op import Attrs, Op
from unified.core.program import Node, Program
from unified.core.spec import TensorSpec
from unified.core.symbolic import Formula, Size
from unified.core.tensor import Tensor
from unified.ops.creation import CONSTANT, constant_attrs

if TYPE_CHECKING:
    from unified.graph.graph import Graph


class _SizeOp(Op):
    """A formula as a tensor. It becomes a constant once the sizes are known."""

    def infer(self, specs: tuple[TensorSpec, ...], attrs: Attrs) -> tuple[TensorSpec, ...]:
        return (attrs[1],)


SIZE = _SizeOp("size", lambda *, value, spec: None, internal=True)


@register_container
def _map_program(program: Program, function: Callable[[Formula], Any]) -> Program:
    nodes = []
    for op, inputs, attrs, outputs in program.nodes:
        attrs = map_sizes(attrs, function)
        if op is SIZE and isinstance(attrs[0], int | float) and not sizes_in(attrs[0]):
            op, attrs = CONSTANT, constant_attrs(*attrs)
        nodes.append(Node(op, inputs, attrs, outputs))
    return Program(map_sizes(program.specs, function), range(program.arity), nodes, program.outputs)


def check_shapes(program: Program) -> None:
    """Raise unless each op takes its inputs and gives what the program says."""
    for op, inputs, attrs, outputs in program.nodes:
        for body in attrs:
            if isinstance(body, Program):
                check_shapes(body)
        stated = tuple(program.specs[value] for value in outputs)
        found = op.infer(tuple(program.specs[value] for value in inputs), attrs)
        if found != stated and _by_value(found) != _by_value(stated):
            raise ShapeError(f"{op} gives {found} where the graph has {stated}")


def _by_value(specs: Sequence[TensorSpec]) -> list[tuple[Any, ...]]:
    """Specs compare by identity, but two formulas may stand for one size."""
    return [(spec.shape, spec.dtype) for spec in specs]


def as_argument(x: TensorLike, spec: TensorSpec, name: str) -> Tensor:
    """`x` as a tensor. Python numbers and lists take the spec's dtype, if their kind allows."""
    try:
        tensor = as_tensor(x)
        plain = type(x) in (bool, int, float, complex) or (type(x) is list and not holds_tensor(x))
        return from_host(x, spec.dtype) if plain and tensor.spec.kind <= spec.kind else tensor
    except Error as error:
        raise type(error)(f"parameter {name} is {spec}: {error.args[0]}") from None


def match(spec: TensorSpec, given: TensorSpec, name: str, sizes: dict[str, Any]) -> None:
    """Raise unless `given` fits `spec`. Its named sizes go into `sizes`, or must agree with it."""
    if given is spec:
        sizes.update({n.text: n for n in sizes_in(spec) if n.text.isidentifier()})
        return
    misfit = f"parameter {name} is {spec}, and got {given}"
    if spec.shape is not None:
        if len(spec.shape) != len(given.shape):
            raise ShapeError(misfit)
        for wanted, size in zip(spec.shape, given.shape, strict=True):
            label: Any = wanted.text if isinstance(wanted, Size) else wanted
            if type(label) is int and label != size:
                raise ShapeError(misfit)
            if (
                type(label) is str
                and label.isidentifier()
                and sizes.setdefault(label, size) != size
            ):
                raise ShapeError(f"{misfit}, where {label} is already {sizes[label]}")
    if given.dtype != spec.dtype:
        raise DTypeError(misfit)


def specialize(graph: Graph, specs: Sequence[TensorSpec]) -> Graph:
    """The graph for arguments of these specs."""
    sizes: dict[str, Any] = {}
    triples = list(zip(graph.parameters, specs, graph.parameter_names, strict=True))
    for spec, given, name in triples:
        match(spec, given, name, sizes)
    if graph.scope is None:
        return graph
    for spec, given, name in triples:  # a size may be a formula of other parameters' sizes
        if with_sizes(spec, sizes).shape != given.shape:
            raise ShapeError(f"parameter {name} is {spec}, and got {given}, where {_text(sizes)}")
    if any(size < 1 for size in sizes.values()):
        raise ShapeError(f"an unknown size must be at least 1, got {_text(sizes)}")
    if condition := graph.scope.broken(sizes):
        line = graph.scope.conditions[condition]
        raise ShapeError(f"the graph needs {condition} (for {line}), and got {_text(sizes)}")
    program, constants = with_sizes((graph.program, graph.constants), sizes)
    try:
        check_shapes(program)
    except Error as error:
        raise ShapeError(f"the graph cannot run with {_text(sizes)}: {error.args[0]}") from None
    return dataclasses.replace(
        graph, parameters=tuple(specs), program=program, constants=constants, scope=None
    )


def _text(sizes: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())
