"""One safetensors file that holds a function: its graph as JSON, and its tensors."""

import json
import re
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from unified.core import nest
from unified.core.errors import ArgumentError, Error, TraceError
from unified.core.tensor import Tensor
from unified.core.variable import Variable
from unified.graph.graph import Graph
from unified.io.errors import FormatError
from unified.io.graph_format import (
    VERSION,
    decode_graph,
    decode_structure,
    encode_graph,
    encode_structure,
)
from unified.io.storage import PathLike
from unified.io.tensor_file import TensorFile, write_tensors
from unified.nn.module import Module
from unified.nn.parameters import Buffer
from unified.random import default_generator
from unified.tracing.building import build_graph
from unified.tracing.function import Function
from unified.tracing.signature import Signature

MAX_GRAPH_BYTES = 64 << 20
MAX_DEPTH = 64  # of brackets in the JSON

_KINDS: dict[str, Callable[[Tensor], Variable]] = {
    "parameter": Variable,
    "frozen": lambda x: Variable(x, trainable=False),
    "buffer": Buffer,
    "transient": lambda x: Buffer(x, persistent=False),
}


def export(fn: Callable[..., Any], path: PathLike, signature: Any = None) -> None:
    """Write a function or module, with the values that its variables have now, for `load_function`.

    `signature` has a `TensorSpec`, or a nest of them, for each parameter; a traced function's own
    is the default. Python state, such as a module's training mode, is built in as it is now.
    """
    if signature is None and isinstance(fn, Function):
        signature = fn.signature
    if signature is None or not callable(fn):
        raise ArgumentError(
            "export takes a function or module, a path, and a signature such as "
            "[un.TensorSpec(('batch', 64), un.float32)]"
        )
    fn = fn.__wrapped__ if isinstance(fn, Function) else fn
    inputs = Signature(signature, fn)
    specs, structure = nest.flatten(inputs.entries)
    if None in specs:
        raise ArgumentError("export needs a spec for each parameter; bind the others with partial")
    graph = build_graph(fn, inputs.entries, {}, {})
    variables, captures, tensors = _name_tensors(graph)
    text = json.dumps(
        {
            "version": VERSION,
            "arguments": {"names": inputs.names, "structure": encode_structure(structure)},
            "variables": variables,
            "captures": captures,
            **encode_graph(graph),
        },
        separators=(",", ":"),
    )
    if problem := _beyond_limits(text):
        raise TraceError(f"cannot export this function: {problem}")
    write_tensors(path, tensors, {"graph": text, "graph_crc32": _checksum(text)})


def _name_tensors(graph: Graph) -> tuple[list[dict[str, Any]], list[str], dict[str, Tensor]]:
    """The file's entries for the variables and the captures, and its tensors."""
    names = {x: f"variable:{i}" for i, x in enumerate(graph.variables)} | graph.variable_names
    tensors: dict[str, Tensor] = {}

    def stored(name: str, x: Tensor) -> str:
        while name in tensors:
            name += "_"
        tensors[name] = x
        return name

    variables = [
        {"kind": "default_generator"}
        if x is default_generator.state
        else {"kind": _kind(x), "name": stored(names[x], x)}
        for x in graph.variables
    ]
    return variables, [stored(f"constant:{i}", x) for i, x in enumerate(graph.captures)], tensors


def _kind(variable: Variable) -> str:
    if isinstance(variable, Buffer):
        return "buffer" if variable.persistent else "transient"
    return "parameter" if variable.trainable else "frozen"


def _checksum(text: str) -> str:
    return str(zlib.crc32(text.encode(errors="replace")))


def _beyond_limits(text: str) -> str | None:
    if len(text) > MAX_GRAPH_BYTES:
        return f"the graph is too large: the limit is {MAX_GRAPH_BYTES >> 20} MiB of JSON"
    unescaped = re.sub(r"\\.", "", text)
    outside_strings = "".join(unescaped.split('"')[::2]).encode(errors="replace")
    characters = np.frombuffer(outside_strings, np.uint8)
    steps = np.isin(characters, list(b"[{")).view(np.int8) - np.isin(characters, list(b"]}"))
    if steps.cumsum(dtype=np.int32).max(initial=0) > MAX_DEPTH:
        return f"the graph is nested too deeply: the limit is {MAX_DEPTH} levels of JSON"
    return None


class LoadedFunction(Module):
    """What `load_function` returns. Its variables have the names that they had in the model."""

    def __init__(
        self, graph: Graph, variables: dict[str, Variable], names: Sequence[str], structure: Any
    ) -> None:
        self.graph, self._variables = graph, variables
        self._names, self._structure = tuple(names), structure

    def _members(self) -> tuple[dict[str, Any], ...]:
        return (self._variables,)

    def astype(self, dtype: Any) -> NoReturn:
        raise ArgumentError("a loaded graph keeps its dtypes; cast the model before exporting it")

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(self._names, args, strict=False)) | kwargs
        if given.keys() != set(self._names) or len(args) + len(kwargs) != len(given):
            raise ArgumentError(
                f"the function takes ({', '.join(self._names)}), and got {len(args)} arguments "
                f"and the keywords {list(kwargs)}"
            )
        tensors = []
        for name, structure in zip(self._names, self._structure[2], strict=True):
            leaves = nest.leaves_like(structure, given[name])
            if leaves is None:
                raise ArgumentError(
                    f"parameter {name} must hold {', '.join(nest.paths(structure))}"
                )
            tensors += leaves
        return self.graph(*tensors)

    def extra_repr(self) -> str:
        pairs = zip(self.graph.parameter_names, self.graph.parameters, strict=True)
        return ", ".join(f"{name}: {spec}" for name, spec in pairs)


def load_function(path: PathLike) -> LoadedFunction:
    """The module that `export` wrote. It needs none of the model's source, and runs no code from
    the file. It can be differentiated and trained like any other.
    """
    with TensorFile(path) as file:
        text = file.metadata.get("graph")
        if not isinstance(text, str):
            raise FormatError(f"{path} holds tensors but no graph; read it with un.load")
        if problem := _beyond_limits(text):
            raise FormatError(f"cannot load {path}: {problem}")
        try:
            loaded = _decode(json.loads(text), file)
        except (FormatError, OSError):
            raise
        except Exception as error:  # a damaged graph can make an op's kernel fail in any way
            own = isinstance(error, Error | ValueError) or type(error) is LookupError
            reason = error.args[0] if own and error.args else f"its graph is corrupt ({error!r})"
            raise FormatError(f"cannot load {path}: {reason}") from None
        # Last, so that what is wrong is named wherever it can be.
        if file.metadata.get("graph_crc32") != _checksum(text):
            raise FormatError(f"{path} is corrupt: its graph has changed")
    return loaded


def _decode(data: Any, file: TensorFile) -> LoadedFunction:
    if data["version"] != VERSION:
        raise ValueError(
            f"its graph has format version {data['version']}, and this release reads version "
            f"{VERSION}; upgrade unified"
        )
    tensors = file.read(file.specs)
    named: dict[str, Variable] = {}
    variables: list[Variable] = []
    for entry in data["variables"]:
        if entry["kind"] == "default_generator":
            variables.append(default_generator.state)
        else:
            variables.append(_KINDS[entry["kind"]](tensors[entry["name"]]))
            named[entry["name"]] = variables[-1]
    graph = decode_graph(data, variables, [tensors[name] for name in data["captures"]])
    names, structure = data["arguments"]["names"], decode_structure(data["arguments"]["structure"])
    counts = len(set(map(str, names))), len(nest.paths(structure))
    if structure is None or counts != (len(structure[2]), len(graph.parameters)):
        raise ValueError("its arguments do not fit its graph")
    return LoadedFunction(graph, named, names, structure)
