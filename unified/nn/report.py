"""A table of a model's layers."""

import contextlib
from typing import Any

from unified.core import nest
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.nn.contents import outline, unwrapped
from unified.nn.module import Module
from unified.tracing.context import TracingContext


def summary(model: Module, *args: Any, **kwargs: Any) -> str:
    """Each layer with its number of parameters and, given example inputs, its output's shape.

    An input may be a `TensorSpec`. The model is only traced: nothing is computed or changed.
    """
    model = unwrapped(model)
    outputs = _output_shapes(model, args, kwargs) if args or kwargs else {}
    rows = [("layer", "output" if outputs else "", "parameters")]
    for label, module in outline(model):
        count = sum(x.size for x in module.parameters())
        rows.append((label + type(module).__name__, outputs.get(id(module), ""), f"{count:,}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"{a:{widths[0]}}  {b:{widths[1]}}  {c:>{widths[2]}}" for a, b, c in rows]
    parameters = model.parameters()
    megabytes = sum(x.spec.nbytes for x in parameters + model.buffers()) / 1e6
    totals = (
        f"{sum(x.size for x in parameters):,} parameters, "
        f"{sum(x.size for x in parameters if x.trainable):,} trainable; "
        f"{megabytes:.1f} MB with buffers"
    )
    return "\n".join([*lines, totals])


def _output_shapes(model: Module, args: Any, kwargs: Any) -> dict[int, str]:
    shapes: dict[int, str] = {}

    def note(module: Module, _: Any, output: Any) -> None:
        tensors = [x for x in nest.flatten(output)[0] if isinstance(x, Tensor)]
        shapes.setdefault(id(module), ", ".join(str(x.shape) for x in tensors))

    with TracingContext() as context, contextlib.ExitStack() as hooks:
        for module in model.modules():
            hooks.enter_context(module.register_forward_hook(note))
        leaves, structure = nest.flatten((args, kwargs))
        leaves = [context.add_input(x) if isinstance(x, TensorSpec) else x for x in leaves]
        args, kwargs = nest.unflatten(structure, leaves)
        model(*args, **kwargs)
    return shapes
