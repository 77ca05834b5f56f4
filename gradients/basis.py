"""The matrix of a linear map, from one batched pass over all the unit vectors."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import unified as un
from gradients.sources import Sources
from unified.core.dtypes import FLOAT
from unified.core.errors import DTypeError
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.tracing.composite import composite

Linear = Callable[[list[Tensor]], Any]


def rows(pullback: Linear, targets: Sequence[Tensor], chunk_size: int | None = None) -> list[Any]:
    """For each target, `pullback`'s nest of gradients with the target's axes in front."""
    specs = _real_specs(targets, "result")
    stacked = Sources(_on_units(pullback, specs, 0, chunk_size))
    blocks = [_split(x, specs, 0) for x in stacked.leaves]
    return [stacked.arrange([parts[i] for parts in blocks]) for i in range(len(specs))]


def columns(pushforward: Linear, sources: Sources, chunk_size: int | None) -> tuple[Any, Any]:
    """`pushforward` gives (tangents, aux). Each tangent becomes a nest like the sources."""
    specs = _real_specs(sources.leaves, "argument")
    tangents, aux = _on_units(pushforward, specs, (-1, None), chunk_size)
    stacked = Sources(tangents)
    blocks = [sources.arrange(_split(x, specs, x.ndim - 1)) for x in stacked.leaves]
    return stacked.arrange(blocks), aux


def _real_specs(tensors: Sequence[Tensor], what: str) -> tuple[TensorSpec, ...]:
    for x in tensors:
        if x.spec.kind != FLOAT:
            fix = "return it as a second value, with has_aux=True"
            if x.spec.kind > FLOAT:
                fix = "use gr.jacobian's other mode, or keep the real and imaginary parts apart"
            raise DTypeError(f"this Jacobian needs a real {what} of floats, got {x.spec}; {fix}")
    return tuple([x.spec for x in tensors])


def _on_units(
    linear: Linear, specs: tuple[TensorSpec, ...], out_axes: Any, chunk_size: int | None
) -> Any:
    def on_unit(number: Tensor) -> Any:
        return linear(_unit(number, specs=specs))

    return un.vmap(on_unit, 0, out_axes, "same", chunk_size)(un.arange(_starts(specs)[-1]))


@composite
def _unit(number: Tensor, *, specs: tuple[TensorSpec, ...]) -> list[Tensor]:
    """Tensors that are 0 but for one element, counted through them all."""
    return [
        (un.arange(spec.size) + start == number).astype(spec.dtype).reshape(spec.shape)
        for spec, start in zip(specs, _starts(specs), strict=False)
    ]


def _split(x: Tensor, specs: Sequence[TensorSpec], axis: int) -> list[Tensor]:
    """One part of `x` for each spec, whose shape takes the place of `axis`."""
    parts = un.split(x, _starts(specs)[1:-1], axis) if len(specs) > 1 else [x]
    return [
        part.reshape((*x.shape[:axis], *spec.shape, *x.shape[axis + 1 :]))
        for part, spec in zip(parts, specs, strict=False)
    ]


def _starts(specs: Sequence[TensorSpec]) -> list[int]:
    return [0, *itertools.accumulate(spec.size for spec in specs)]
