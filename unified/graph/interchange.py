"""A graph as a JAX function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from unified.core.convert import as_tensor
from unified.core.dtypes import KINDS
from unified.core.errors import ArgumentError, TraceError
from unified.core.op import Op
from unified.core.spec import TensorSpec, spec_of

if TYPE_CHECKING:
    from unified.graph.graph import Graph


def to_jax(graph: Graph, with_state: bool) -> Callable[..., Any]:
    if graph.program.has_effects or graph.host_calls:
        raise TraceError("this graph calls Python, in an effect or a schedule, and JAX cannot")
    if graph.writes and not with_state:
        raise TraceError(
            "this graph writes variables or draws random numbers, and a JAX function cannot; "
            "use to_jax(with_state=True), or trace the model after eval()"
        )
    variables = graph.variables
    captures = [x.numpy() for x in graph.captures]

    def run(state: Sequence[Any], /, *arguments: Any) -> tuple[Any, list[Any]]:
        graph.check_count(arguments)
        if len(state) != len(variables):
            raise ArgumentError(f"the state has {len(variables)} arrays, and got {len(state)}")
        with jax.enable_x64(True):
            line = list(map(_as_array, arguments, graph.parameters))
            exact = graph.specialized(tuple(spec_of(x.shape, x.dtype) for x in line))
            values = {v: _as_array(x, v.spec) for v, x in zip(variables, state, strict=True)}
            line += [*map(values.__getitem__, exact.reads), *map(jnp.asarray, captures)]
            line += exact.program.interpret(Op.lower, [line[i] for i in exact.program_inputs])
        for written, positions, _ in exact.writes:
            values.update(zip(written, map(line.__getitem__, positions), strict=True))
        return exact.result(line), list(values.values())

    if with_state:
        return run
    now = [as_tensor(variable).numpy() for variable in variables]
    return lambda *arguments: run(now, *arguments)[0]


def _as_array(x: Any, spec: TensorSpec) -> Any:
    """Outside its 64-bit mode JAX has no int64 to pass, so any width of the right kind is taken."""
    x = jnp.asarray(x)
    return x.astype(spec.dtype) if KINDS.get(np.dtype(x.dtype)) == spec.kind else x
