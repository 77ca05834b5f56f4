"""A graph as a list of labelled steps, which is what its text and its drawings show."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from unified.core.program import Node, Program
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.graph.sizing import SIZE
from unified.ops.checks import Complaint
from unified.ops.creation import CONSTANT

if TYPE_CHECKING:
    from unified.graph.graph import Graph


class Box(NamedTuple):
    kind: Literal["parameter", "variable", "constant", "op", "result"]
    lines: list[str]
    sources: list[int]  # positions in the list of boxes


def _quoted(name: str) -> str:
    return (
        name if re.fullmatch(r"[^\W\d][\w.:\[\]]*", name) else json.dumps(name, ensure_ascii=False)
    )


def _labels(graph: Graph) -> dict[int, str]:
    """Each value's first name."""
    return {graph.value_at(at): name for name, at in reversed(list(graph.names.items()))}


def _sources(graph: Graph, labels: Mapping[int, str]) -> Iterator[str]:
    """Where each input that is no parameter comes from."""
    yield from ("variable" if x.trainable else "state" for x in graph.reads)
    yield from map(_captured, graph.captures)
    for function, argument, _ in graph.host_calls:
        yield f"on host {_attribute(function)}({_shown(argument, labels)})"


def _captured(x: Tensor) -> str:
    known = x.buffer is not None and not x.shape
    return f"constant {np.asarray(x.buffer)}" if known else "constant"


def _shown(value: int, labels: Mapping[int, str]) -> str:
    return _quoted(labels[value]) if value in labels else f"%{value}"


def _attribute(value: Any) -> str:
    if isinstance(value, Complaint):
        return repr(value.message)
    return getattr(value, "__name__", None) or (repr(value) if type(value) is str else str(value))


def _literal(node: Node) -> str | None:
    if node.op is CONSTANT:
        return f"constant {np.frombuffer(node.attrs[0], node.attrs[1].dtype)[0]!s}"
    return f"size {node.attrs[0]}" if node.op is SIZE else None


def _steps(program: Program, labels: Mapping[int, str], indent: str) -> Iterator[str]:
    for node in program.nodes:
        attributes = node.op.named(node.attrs)
        bodies = {name: x for name, x in attributes.items() if isinstance(x, Program)}
        arguments = [_shown(value, labels) for value in node.inputs]
        arguments += [
            f"{name}={_attribute(x)}"
            for name, x in attributes.items()
            if name not in bodies and not isinstance(x, TensorSpec)
        ]
        target = f"{_declared(program, node.outputs, labels)} = " if node.outputs else ""
        yield indent + target + (_literal(node) or f"{node.op}({', '.join(arguments)})")
        for name, body in bodies.items():
            yield f"{indent}  {name}({_declared(body, range(body.arity), {})}):"
            yield from _steps(body, {}, indent + "    ")
            yield f"{indent}    return {', '.join(_shown(v, {}) for v in body.outputs)}"


def _declared(program: Program, values: Any, labels: Mapping[int, str]) -> str:
    return ", ".join(f"{_shown(value, labels)}: {program.specs[value]}" for value in values)


def _writes(graph: Graph, labels: Mapping[int, str]) -> dict[str, int]:
    """The last value of each variable that is written, by the variable's name."""
    read_as = {x: len(graph.parameters) + i for i, x in enumerate(graph.reads)}
    last = {x: at for group in graph.writes for x, at in zip(*group[:2], strict=True)}
    return {
        _shown(read_as[x], labels) if x in read_as else f"variable {i}": graph.value_at(at)
        for i, (x, at) in enumerate(last.items())
    }


def to_text(graph: Graph) -> str:
    flat, labels, count = graph.flat, _labels(graph), len(graph.parameters)
    lines = [f"graph({_declared(flat, range(count), labels)}):"]
    lines += [
        f"  needs {condition}" for condition in (graph.scope.conditions if graph.scope else ())
    ]
    for value, source in enumerate(_sources(graph, labels), count):
        lines.append(f"  {_declared(flat, [value], labels)} = {source}")
    lines += _steps(flat, labels, "  ")
    lines += [f"  {x} <- {_shown(value, labels)}" for x, value in _writes(graph, labels).items()]
    constants = iter(graph.constants)
    results = [
        repr(next(constants)) if at is None else _shown(graph.value_at(at), labels)
        for at in graph.results
    ]
    return "\n".join([*lines, f"  return {', '.join(results)}"])


def to_boxes(graph: Graph) -> list[Box]:
    """Each box comes after its sources."""
    flat, labels, count = graph.flat, _labels(graph), len(graph.parameters)

    def described(values: Any) -> list[str]:
        return [(f"{labels[v]}: " if v in labels else "") + str(flat.specs[v]) for v in values]

    boxes = [Box("parameter", described([value]), []) for value in range(count)]
    first_host = flat.arity - len(graph.host_calls)
    for value, source in enumerate(_sources(graph, labels), count):
        inputs = [graph.host_calls[value - first_host].argument] if value >= first_host else []
        kind: Any = "variable" if value < count + len(graph.reads) else "constant"
        boxes.append(Box(kind, [source, *described([value])], inputs))
    box_of = list(range(flat.arity))
    for node in flat.nodes:
        literal, inputs = _literal(node), list(dict.fromkeys(box_of[v] for v in node.inputs))
        box_of += [len(boxes)] * len(node.outputs)
        lines = [literal or node.op.name, *described(node.outputs)]
        boxes.append(Box("constant" if literal else "op", lines, inputs))
    for name, value in _writes(graph, labels).items():
        boxes.append(Box("variable", [f"write {name}"], [box_of[value]]))
    results = [box_of[graph.value_at(at)] for at in graph.results if at is not None]
    return [*boxes, Box("result", ["return"], list(dict.fromkeys(results)))]
