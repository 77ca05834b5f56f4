"""Every row of the op table, with its gradient, lowers for accelerators that are not here."""

import jax
import pytest

import gradients as gr
import unified as un
from tests.support import as_tuple
from tests.table import ROWS
from unified.graph.lowering import lower
from unified.tracing.context import trace


def program_of(row):
    def with_gradient(*inputs):
        with gr.Tape() as tape:
            tape.watch(inputs)
            outputs = as_tuple(row.function(*inputs))
        return outputs, row.differentiable and tape.gradient(outputs, inputs)

    return trace(with_gradient, [un.asarray(x).spec for x in row.inputs()]).flat


def lowered_text(program, platform):
    arguments = [jax.ShapeDtypeStruct(spec.shape, spec.dtype) for spec in program.input_specs]
    run = lower(program, "gpu" if platform == "cuda" else platform)
    with jax.enable_x64(True):
        traced = jax.jit(lambda *arrays: run(arrays)).trace(*arguments)
        return traced.lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_it_lowers_in_full_precision(row):
    program = program_of(row)
    for platform in ("cuda", "tpu"):
        if platform == "tpu" and any(node.op.name == "eig" for node in program.nodes):
            with pytest.raises(NotImplementedError, match="eig"):
                lowered_text(program, platform)
            continue
        text = lowered_text(program, platform)
        assert "lapack" not in text
        for line in text.splitlines():
            if "stablehlo.dot_general" in line or "stablehlo.convolution" in line:
                assert "HIGHEST" in line
