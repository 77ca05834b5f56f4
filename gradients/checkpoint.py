"""Trades time for memory: what a function computes is computed again for its gradient."""

import functools
from collections.abc import Callable
from typing import Any

from unified.core import nest
from unified.core.dtypes import FLOAT
from unified.core.errors import DTypeError
from unified.core.tensor import Tensor
from unified.nn.module import Module, as_module
from unified.ops.markers import CHECKPOINT_BEGIN, CHECKPOINT_END


def checkpoint(fn: Callable[..., Any]) -> Callable[..., Any]:
    """`fn`, for which a tape keeps only what goes in, and runs its ops again in the backward pass.

    The Python runs once. So random draws are the same both times, variables are assigned once, and
    gradients reach all that `fn` reads. A module gives a module, which holds it as `module`.
    """
    if not callable(fn):
        raise DTypeError(f"checkpoint needs a function or a module, not {type(fn).__name__}")
    if as_module(fn) is not None:
        return Checkpointed(fn)

    @functools.wraps(fn, updated=())
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        return _run(fn, args, kwargs)

    return checkpointed


class Checkpointed(Module):
    def __init__(self, module: Callable[..., Any]) -> None:
        super().__init__()
        self.module = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return _run(self.module, args, kwargs)


def _run(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    token = CHECKPOINT_BEGIN()
    ends: dict[int, Tensor] = {}
    try:
        leaves, structure = nest.flatten(fn(*args, **kwargs))
        ends = {
            i: CHECKPOINT_END(token, x)
            for i, x in enumerate(leaves)
            if type(x) is Tensor and x.spec.kind >= FLOAT
        }
    finally:
        if not ends:
            CHECKPOINT_END(token, token)
    return nest.unflatten(structure, [ends.get(i, x) for i, x in enumerate(leaves)])
