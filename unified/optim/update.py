"""One group's update, as a single cached graph."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from unified.core.dtypes import COMPLEX
from unified.core.errors import ShapeError
from unified.core.tensor import Tensor
from unified.core.variable import ASSIGN
from unified.ops.elementwise import imag, real
from unified.ops.shape import concat, stack
from unified.optim.group import Pack, state_dtype
from unified.tracing.composite import composite


@composite
def update_group(
    *tensors: Tensor,
    rule: Any,
    packs: tuple[Pack, ...],
    state_names: tuple[str, ...],
    number_names: tuple[str, ...],
    maximize: bool = False,
    **flags: bool,
) -> list[Tensor]:
    """From (gradients, parameters, each name's state, counts, numbers) to the variables' values.

    Gradients and parameters are in the order of `packs`. `rule` is the optimizer's class.
    """
    given, active = iter(tensors), [i for pack in packs for i in pack]
    grads, params = ([[next(given) for _ in pack] for pack in packs] for _ in range(2))
    state = {name: [next(given) for _ in packs] for name in state_names}
    counts, *numbers = given
    everyone = len(active) == counts.size
    counts += 1 if everyone else np.isin(range(counts.size), active).astype(counts.dtype)
    values = rule.prepare(counts, **dict(zip(number_names, numbers, strict=True)), **flags)

    updated = []
    for k, pack in enumerate(packs):
        for param, grad in zip(params[k], grads[k], strict=True):
            if grad.shape != param.shape:
                raise ShapeError(
                    f"a gradient of {grad.spec} does not fit a parameter of {param.spec}"
                )
        dtype = state_dtype(params[k][0])
        own = {name: _for_pack(x, pack, np.finfo(dtype).dtype) for name, x in values.items()}
        kept = {name: column[k] for name, column in state.items()}
        param, grad = _joined(params[k], dtype), _joined(grads[k], dtype)
        update = rule.update if param.spec.kind != COMPLEX else partial(_in_parts, rule.update)
        param = update(param, -grad if maximize else grad, kept, **own)
        updated += _parted(param, params[k])
        for name, column in state.items():
            column[k] = ASSIGN(kept[name], spec=column[k].spec)
    return [*updated, *itertools.chain(*state.values()), counts]


def _in_parts(
    update: Any, param: Tensor, grad: Tensor, state: dict[str, Tensor], **values: Any
) -> Tensor:
    """A complex number is updated as two real ones, as in PyTorch."""
    pairs = {name: _as_pair(x) for name, x in state.items()}
    param = update(_as_pair(param), _as_pair(grad), pairs, **values)
    state.update({name: x[0] + 1j * x[1] for name, x in pairs.items()})
    return param[0] + 1j * param[1]


def _as_pair(x: Tensor) -> Tensor:
    return stack([real(x), imag(x)])


def _for_pack(value: Any, pack: Pack, dtype: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return value.astype(dtype)[pack[0]] if value.ndim else value.astype(dtype)


def _joined(tensors: Sequence[Tensor], dtype: Any) -> Tensor:
    return (concat(tensors, None) if len(tensors) > 1 else tensors[0]).astype(dtype)


def _parted(joined: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    if len(like) == 1:
        return [ASSIGN(joined, spec=like[0].spec)]
    bounds = itertools.pairwise(itertools.accumulate([x.size for x in like], initial=0))
    pieces = [joined[start:stop] for start, stop in bounds]
    return [
        ASSIGN(piece.reshape(x.shape), spec=x.spec) for piece, x in zip(pieces, like, strict=True)
    ]
