"""Mixed precision: the ops that `un.autocast` applies to.

The casts are made where the op is called, so they are ordinary ops to every context. It does not
matter whether a tape or a trace began before the block or inside it.
"""

from typing import Any

from unified.core.convert import TensorLike, as_tensor
from unified.core.dtypes import float32, promote
from unified.core.op import Op
from unified.core.tensor import Tensor
from unified.core.thread import current
from unified.ops.creation import astype


class Product(Op):
    """An op that sums many products of its inputs' elements."""

    def __call__(self, *inputs: TensorLike, **attributes: Any) -> Tensor:
        if (narrow := current.autocast) is not None:
            inputs = tuple(map(as_tensor, inputs))
            if promote(*[x.dtype for x in inputs]) == float32:
                result = super().__call__(*[astype(x, narrow) for x in inputs], **attributes)
                return astype(result, float32)
        return super().__call__(*inputs, **attributes)
