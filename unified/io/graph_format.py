"""A graph as versioned JSON. docs/graphs.md describes the format."""

import collections
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from unified.core import formulas, nest
from unified.core.errors import TraceError
from unified.core.inference import with_sizes
from unified.core.program import Node, Program
from unified.core.spec import TensorSpec
from unified.core.symbolic import Scope
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.graph.graph import Graph, Writes
from unified.graph.sizing import check_shapes
from unified.io import attributes

VERSION = 1
MAX_OPS = 1_000_000  # with each body counted wherever it is used
MAX_NESTING = 16  # of programs inside programs


def encode_graph(graph: Graph) -> dict[str, Any]:
    """All but the tensors. A variable is known by its place in `graph.variables`."""
    if graph.host_calls:
        function = graph.host_calls[0].function
        name = getattr(function, "__qualname__", repr(function))
        raise TraceError(f"cannot export an optimizer's step or a schedule: {name} is Python")
    numbers: dict[Program, int] = {}
    programs: list[Any] = []

    def number_of(program: Program) -> int:
        if program not in numbers:
            nodes = [encode_node(program, node) for node in program.nodes]
            programs.append(
                {"inputs": encode(program.input_specs), "nodes": nodes, "outputs": program.outputs}
            )
            numbers[program] = len(numbers)
        return numbers[program]

    def encode_node(program: Program, node: Node) -> dict[str, Any]:
        op, named = node.op, node.op.named
        if op.has_effect(node.attrs) and not _bodies(node.attrs):
            raise TraceError(f"cannot export the {op} {node.attrs[0]!r}: a file holds no code")
        return {
            "op": attributes.op_name(op),
            "inputs": node.inputs,
            "attributes": {name: encode(value) for name, value in named(node.attrs).items()},
            "outputs": [encode(program.specs[value]) for value in node.outputs],
        }

    encode = functools.partial(attributes.encode, number_of=number_of)
    number_of(graph.flat)
    _check_extent(graph.flat, {})
    scope, place = graph.scope or Scope(), {x: i for i, x in enumerate(graph.variables)}
    return {
        "sizes": scope.examples,
        "conditions": {text: os.path.basename(line) for text, line in scope.conditions.items()},
        "programs": programs,
        "parameters": len(graph.parameters),
        "reads": len(graph.reads),
        "writes": [[[place[x] for x in group.variables], *group[1:]] for group in graph.writes],
        "results": graph.results,
        "constants": encode(graph.constants),
        "structure": encode_structure(graph.structure),
        "names": dict(graph.names),
    }


def decode_graph(data: Any, variables: Sequence[Variable], captures: Sequence[Tensor]) -> Graph:
    """Raises a built-in error, or one of ours, unless the graph is whole and its shapes agree."""
    scope = _decode_scope(data["sizes"], data["conditions"])
    programs: list[Program] = []
    extents: dict[Program, tuple[int, int]] = {}
    for program in data["programs"]:
        programs.append(_decode_program(program, programs, scope))
        _check_extent(programs[-1], extents)
    flat = programs[-1]
    check_shapes(with_sizes(flat, scope.examples))
    (count,) = _positions([data["parameters"]], flat.arity + 1)
    reads = tuple(variables[: data["reads"]])
    if flat.input_specs[count:] != tuple(x.spec for x in (*reads, *captures)):
        raise ValueError("its tensors do not fit its graph")
    line = (*flat.input_specs, *flat.output_specs)
    writes = []
    for places, values, later_checks in data["writes"]:
        written = tuple(variables[i] for i in _positions(places, len(variables)))
        if [x.spec for x in written] != [line[i] for i in _positions(values, len(line))]:
            raise ValueError("a write does not fit its variable")
        writes.append(Writes(written, tuple(values), *_positions([later_checks], MAX_OPS)))
    results, constants = tuple(data["results"]), attributes.decode(data["constants"], [], scope)
    _positions([*(i for i in results if i is not None), *data["names"].values()], len(line))
    structure = decode_structure(data["structure"])
    if (len(nest.paths(structure)), len(constants)) != (len(results), results.count(None)):
        raise ValueError("its results do not fit their structure")
    program, used = flat.pruned()
    return Graph(
        parameters=flat.input_specs[:count],
        reads=reads,
        captures=tuple(captures),
        host_calls=(),
        program=program,
        program_inputs=tuple(used),
        writes=tuple(writes),
        results=results,
        constants=constants,
        structure=structure,
        names=data["names"],
        scope=scope if scope.examples else None,
    )


def _decode_scope(sizes: Mapping[str, Any], conditions: Mapping[str, Any]) -> Scope:
    scope = Scope()
    scope.open, scope.examples, scope.conditions = False, dict(sizes), dict(conditions)
    TensorSpec(tuple(sizes))  # their names
    _positions(sizes.values(), 2**20)
    for condition in conditions:
        formulas.evaluate(condition, sizes)
    return scope


def _decode_program(data: Any, earlier: list[Program], scope: Scope) -> Program:
    decode = functools.partial(attributes.decode, programs=earlier, scope=scope)
    specs, nodes = list(decode(data["inputs"])), []
    arity = len(specs)
    for node in data["nodes"]:
        op = attributes.op_named(node["op"])
        if node["attributes"].keys() != set(op.attributes):
            raise ValueError(
                f"{op} has the attributes {op.attributes}, not {list(node['attributes'])}"
            )
        attrs = tuple(decode(node["attributes"][name]) for name in op.attributes)
        inputs, start = _positions(node["inputs"], len(specs)), len(specs)
        specs += decode(node["outputs"])
        nodes.append(Node(op, inputs, attrs, tuple(range(start, len(specs)))))
    if any(type(spec) is not TensorSpec for spec in specs):
        raise ValueError("a value has no spec")
    return Program(specs, range(arity), nodes, _positions(data["outputs"], len(specs)))


def _positions(numbers: Any, limit: int) -> tuple[int, ...]:
    for number in numbers:
        if type(number) is not int or not 0 <= number < limit:
            raise ValueError(f"it has {number!r} for a number below {limit}: a cycle, or a gap")
    return tuple(numbers)


def _bodies(attrs: Any) -> list[Program]:
    if isinstance(attrs, tuple):
        return [body for item in attrs for body in _bodies(item)]
    return [attrs] if isinstance(attrs, Program) else []


def _check_extent(program: Program, known: dict[Program, tuple[int, int]]) -> tuple[int, int]:
    """The number of ops and the depth of nesting, which a small file could make huge."""
    if program not in known:
        inner = [_check_extent(x, known) for node in program.nodes for x in _bodies(node.attrs)]
        ops = len(program.nodes) + sum(ops for ops, _ in inner)
        known[program] = ops, 1 + max((depth for _, depth in inner), default=0)
        if ops > MAX_OPS:
            raise TraceError(f"the graph is too large: the limit is {MAX_OPS} ops")
        if known[program][1] > MAX_NESTING:
            raise TraceError(f"the graph is nested too deeply: the limit is {MAX_NESTING} programs")
    return known[program]


def encode_structure(structure: nest.Structure) -> Any:
    """A named tuple keeps its fields. Any other class is left behind, and becomes a dict."""
    if structure is None:
        return None
    kind, _, children = structure
    inner = list(map(encode_structure, children))
    if kind is tuple or kind is list:
        return {kind.__name__: inner}
    if kind is collections.defaultdict:
        return inner[0]
    if hasattr(kind, "_fields"):
        return {"named_tuple": inner, "name": kind.__name__, "keys": kind._fields}
    names = nest.child_keys(structure)
    if not all(type(key) in (str, int) for key in names):
        raise TraceError(f"cannot export a dict with the keys {names}; use strings or integers")
    return {"dict": inner, "keys": names}


def decode_structure(data: Any) -> nest.Structure:
    match data:
        case None:
            return None
        case {"tuple": list(inner)}:
            kind: Any = tuple
            keys: Any = None
        case {"list": list(inner)}:
            kind, keys = list, None
        case {"dict": list(inner), "keys": list(names)} if len(set(names)) == len(inner):
            kind, keys = dict, tuple((key, type(key)) for key in names)
        case {"named_tuple": [*inner], "name": str(name), "keys": [*ks]} if len(ks) == len(inner):
            kind, keys = _named_tuple(name, tuple(ks)), None
        case _:
            raise ValueError(f"{str(data)[:80]} is no structure")
    return kind, keys, tuple(map(decode_structure, inner))


@functools.lru_cache(maxsize=256)
def _named_tuple(name: str, fields: tuple[str, ...]) -> type:
    return collections.namedtuple(name, fields)  # it takes nothing but identifiers
