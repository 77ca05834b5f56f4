"""Every row of the op table, with its gradient, lowers for accelerators that are not here."""

import jax
import pytest

import gradients as gr
import unified as un
from tests.support import as_tuple
from tests.table import ROWS
from unified.graph.lowering import lower
from unified.tracing.context import trace


def program_of(function, inputs, differentiable=True):
    def with_gradient(*inputs):
        with gr.Tape() as tape:
            tape.watch(inputs)
            outputs = as_tuple(function(*inputs))
        return outputs, differentiable and tape.gradient(outputs, inputs)

    return trace(with_gradient, [un.asarray(x).spec for x in inputs]).flat


def lowered_text(program, platform):
    arguments = [jax.ShapeDtypeStruct(spec.shape, spec.dtype) for spec in program.input_specs]
    run = lower(program, "gpu" if platform == "cuda" else platform)
    with jax.enable_x64(True):
        traced = jax.jit(lambda *arrays: run(arrays)).trace(*arguments)
        return traced.lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_it_lowers_in_full_precision(row):
    program = program_of(row.function, row.inputs(), row.differentiable)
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


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_moves_and_collectives_lower_with_their_layouts(platform):
    devices = un.ParallelDevice()

    def combined(x):
        return un.all_reduce(x * x, "max") * un.all_gather(x).sum(0)

    for function, layout in [
        (lambda x: x.to_device("cpu:1") * x.to_device("cpu:1"), None),
        (lambda x: devices.shard(x, axis=1), '[{}, {"devices"}]'),
        (devices.map(combined), '[{"devices"}, {}]'),
    ]:
        program = program_of(function, [un.ones((4, 8))])
        assert "to_device" in {node.op.name for node in program.nodes}
        text = lowered_text(program, platform)
        assert layout in text if layout else "sharding_constraint" not in text
