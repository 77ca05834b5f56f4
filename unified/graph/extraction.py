"""Cuts a graph down to what some of its values need."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from unified.core import nest
from unified.core.errors import ArgumentError
from unified.core.program import Node, Program

if TYPE_CHECKING:
    from unified.graph.graph import Graph


def extract(graph: Graph, inputs: Sequence[str], outputs: nest.Nest) -> Graph:
    names, structure = nest.flatten(outputs)
    fed = [_value_named(graph, name) for name in inputs]
    wanted = [_value_named(graph, name) for name in names]
    if len(set(fed)) < len(fed):
        raise ArgumentError(f"some of the inputs {list(inputs)} are the same value")
    flat, first_host = graph.flat, graph.flat.arity - len(graph.host_calls)
    first_read, first_capture = len(graph.parameters), len(graph.parameters) + len(graph.reads)
    kept, needed = _needed(flat, wanted, set(fed), range(first_capture, first_host))
    for value in reversed(range(first_host, flat.arity)):
        if value in needed and value not in fed:
            needed.add(graph.host_calls[value - first_host].argument)
    sources = [value for value in range(flat.arity) if value in needed and value not in fed]
    if missing := [graph.parameter_names[value] for value in sources if value < first_read]:
        raise ArgumentError(f"computing {names} needs a value for {', '.join(missing)}")

    # An op that makes a fed value may still be needed for another, so what it makes is set aside.
    specs = dict(enumerate(flat.specs)) | {~value: flat.specs[value] for value in fed}
    nodes = [flat.nodes[i] for i in sorted(kept)]
    nodes = [n._replace(outputs=tuple(~v if v in fed else v for v in n.outputs)) for n in nodes]
    made = [value for node in nodes for value in node.outputs]
    line = fed + sources + sorted({*wanted, *flat.outputs}.intersection(made))
    position = {value: i for i, value in enumerate(line)}
    arity = len(fed) + len(sources)
    program, used = Program(specs, line[:arity], nodes, line[arity:]).pruned()

    # A write stays if its op does, as for a random draw, which gives the generator's next state.
    checks = [i for i, node in enumerate(flat.nodes) if _is_check(node) or _has_effect(node)]
    writes, assigned = [], set(made)
    for group in graph.writes:
        pairs = zip(group.variables, map(graph.value_at, group.values), strict=True)
        if stay := [(variable, position[value]) for variable, value in pairs if value in assigned]:
            later = len(kept.intersection(checks[len(checks) - group.later_checks :]))
            variables, values = zip(*stay, strict=True)
            writes.append(group._replace(variables=variables, values=values, later_checks=later))
    host_calls = [graph.host_calls[v - first_host] for v in sources if v >= first_host]
    values_by_name = {name: graph.value_at(at) for name, at in graph.names.items()}
    values_by_name = {name: values_by_name[name] for name in inputs} | values_by_name
    return dataclasses.replace(
        graph,
        parameters=tuple(flat.specs[value] for value in fed),
        reads=tuple(graph.reads[v - first_read] for v in sources if v < first_capture),
        captures=tuple(
            graph.captures[v - first_capture] for v in sources if first_capture <= v < first_host
        ),
        host_calls=tuple(call._replace(argument=position[call.argument]) for call in host_calls),
        program=program,
        program_inputs=tuple(used),
        writes=tuple(writes),
        results=tuple(position[value] for value in wanted),
        constants=(),
        structure=structure,
        names={name: position[v] for name, v in values_by_name.items() if v in position},
    )


def _value_named(graph: Graph, name: object) -> int:
    if not isinstance(name, str) or name not in graph.names:
        near = difflib.get_close_matches(str(name), graph.names, 8, 0)
        raise ArgumentError(f"the graph has no value named {name!r}; the nearest names are {near}")
    return graph.value_at(graph.names[name])


def _has_effect(node: Node) -> bool:
    return node.op.has_effect(node.attrs)


def _is_check(node: Node) -> bool:
    return not node.outputs and not _has_effect(node)


def _needed(
    program: Program, wanted: list[int], fed: set[int], captures: range
) -> tuple[set[int], set[int]]:
    """The nodes that `wanted` needs, with the checks that need no more; and the values used."""
    nodes, kept, needed = program.nodes, set[int](), set(wanted)

    def pull() -> None:
        for i in reversed(range(len(nodes))):
            if i in kept or any(v in needed and v not in fed for v in nodes[i].outputs):
                kept.add(i)
                needed.update(nodes[i].inputs)

    pull()
    at_hand = {*needed, *fed, *captures}
    for i, node in enumerate(nodes):
        if i in kept or (at_hand.issuperset(node.inputs) and not _has_effect(node)):
            at_hand.update(node.outputs)
            kept.update([i] if _is_check(node) else [])
    pull()
    return kept, needed
